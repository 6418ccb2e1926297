//! An expression whose names have been resolved. Two are equal if they are written alike, and name the same columns.

use std::rc::Rc;

use datafusion_common::ScalarValue;
use sqlparser::ast::WindowFrameUnits;
use sqlparser::tokenizer::Span;

use crate::sql::binding::typed::Result;
use crate::sql::logical::{Logical, Variable, VariableSet};

#[derive(Clone, PartialEq)]
pub enum Term {
    Column(Variable, Place),
    Literal(ScalarValue),
    /// From 0.
    Parameter(usize),
    /// Of a function or an operator, by its name in the registry.
    Call(String, Vec<Term>, Place),
    /// The value of one of a level's aggregates.
    Aggregate {
        level: usize,
        index: usize,
    },
    /// The value of one of its own level's window functions.
    Window(usize),
    /// It gives a row for each element.
    Unnest(Box<Term>),
    Grouping(Vec<Term>, Place),
    Subquery(Rc<BoundSubquery>, SubqueryUse),
    /// In `ORDER BY`: one of the SELECT's columns.
    Output(usize),
}

/// Where a term is in the SQL. It does not tell terms apart.
#[derive(Clone, Copy)]
pub struct Place(pub Span);

impl PartialEq for Place {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Default for Place {
    fn default() -> Self {
        Self(Span::empty())
    }
}

pub struct BoundSubquery {
    pub text: String,
    pub plan: Logical,
    /// The variables that it takes from the queries around it.
    pub outer: VariableSet,
}

impl PartialEq for BoundSubquery {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[derive(Clone, PartialEq)]
pub enum SubqueryUse {
    Value,
    Exists,
    In(Box<Term>),
}

#[derive(Clone, PartialEq)]
pub struct SortTerm {
    pub term: Term,
    pub is_ascending: bool,
    pub nulls_first: bool,
}

/// A call of an aggregate, or of a window function.
#[derive(Clone, PartialEq)]
pub struct FunctionTerm {
    pub name: String,
    pub arguments: Vec<Term>,
    pub distinct: bool,
    pub filter: Option<Term>,
    pub order: Vec<SortTerm>,
    pub within_group: Vec<SortTerm>,
    pub ignores_nulls: bool,
    pub place: Place,
}

#[derive(Clone, PartialEq)]
pub struct WindowTerm {
    pub call: FunctionTerm,
    pub partition: Vec<Term>,
    pub order: Vec<SortTerm>,
    pub units: WindowFrameUnits,
    pub bounds: [FrameBound; 2],
}

#[derive(Clone, PartialEq)]
pub enum FrameBound {
    Unbounded,
    Current,
    Away { distance: Term, is_ahead: bool },
}

impl Term {
    pub fn column(variable: Variable) -> Self {
        Self::Column(variable, Place::default())
    }

    pub fn text(value: &str) -> Self {
        Self::Literal(value.into())
    }

    pub fn call(name: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self::Call(name.to_owned(), arguments.into_iter().collect(), Place::default())
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Literal(value) = self { value.try_as_str()? } else { None }
    }

    pub fn operands(&self) -> &[Self] {
        match self {
            Self::Call(_, operands, _) | Self::Grouping(operands, _) => operands,
            Self::Unnest(operand) | Self::Subquery(_, SubqueryUse::In(operand)) => std::slice::from_ref(operand),
            _ => &[],
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Call(_, operands, _) | Self::Grouping(operands, _) => operands,
            Self::Unnest(operand) | Self::Subquery(_, SubqueryUse::In(operand)) => std::slice::from_mut(operand),
            _ => &mut [],
        }
    }

    /// Its first part, or itself, for which `pick` gives something.
    pub fn find<T>(&self, pick: &impl Fn(&Self) -> Option<T>) -> Option<T> {
        pick(self).or_else(|| self.operands().iter().find_map(|operand| operand.find(pick)))
    }

    pub fn has(&self, is_wanted: impl Fn(&Self) -> bool) -> bool {
        self.find(&|part| is_wanted(part).then_some(())).is_some()
    }

    /// Replaces the outermost parts for which `replacement` gives something.
    pub fn replace(&mut self, replacement: &mut impl FnMut(&Self) -> Result<Option<Self>>) -> Result<()> {
        match replacement(self)? {
            Some(term) => *self = term,
            None => self.operands_mut().iter_mut().try_for_each(|operand| operand.replace(replacement))?,
        }
        Ok(())
    }

    /// Replaces each of the `known` terms in it. A literal counts only as the whole, since one can be syntax.
    pub fn substitute(&mut self, known: &[(Self, Self)]) {
        let value_of = |part: &Self| known.iter().find(|(term, _)| term == part).map(|(_, value)| value.clone());
        match value_of(self) {
            Some(value) => *self = value,
            None => _ = self.replace(&mut |part| Ok(value_of(part).filter(|_| !matches!(part, Self::Literal(_))))),
        }
    }

    /// Those that it reads outside any aggregate or window function.
    pub fn add_variables(&self, variables: &mut VariableSet) {
        match self {
            Self::Column(variable, _) => _ = variables.insert(*variable),
            Self::Subquery(subquery, _) => variables.extend(&subquery.outer),
            _ => {}
        }
        self.operands().iter().for_each(|operand| operand.add_variables(variables));
    }

    /// Where its first column is.
    pub fn span(&self) -> Option<Span> {
        self.find(&|part| if let Self::Column(_, Place(span)) = part { Some(*span) } else { None })
    }
}

impl FunctionTerm {
    pub fn terms_mut(&mut self) -> impl Iterator<Item = &mut Term> {
        let keys = self.order.iter_mut().chain(&mut self.within_group).map(|key| &mut key.term);
        self.arguments.iter_mut().chain(&mut self.filter).chain(keys)
    }
}

impl WindowTerm {
    pub fn terms_mut(&mut self) -> impl Iterator<Item = &mut Term> {
        self.call.terms_mut().chain(&mut self.partition).chain(self.order.iter_mut().map(|key| &mut key.term))
    }
}
