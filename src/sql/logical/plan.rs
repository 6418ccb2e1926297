//! The operators of a logical plan.

use datafusion_expr::{Case, Expr, SortExpr};

use super::markers;
use super::variables::Variable;
use crate::plan::{Frame, FrameFunction, Function};

/// The column that tells which of several grouping sets a row is for.
pub const GROUPING_SET: &str = "grouping set";
pub const WINDOW_COLUMNS: [&str; 2] = ["window_start", "window_end"];

/// An operator can give a variable of its input again, or a new value under the same variable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Logical {
    /// With no columns.
    #[default]
    OneRow,
    Scan {
        /// In lower case.
        table: String,
        columns: Vec<Variable>,
        /// Empty unless it is known to tell all rows apart.
        key: Vec<Variable>,
    },
    Project(Box<Logical>, Vec<(Variable, Scalar)>),
    Filter(Box<Logical>, Vec<Scalar>),
    Join(Box<Join>),
    /// The planner's: its inputs may be joined in any order.
    InnerJoin(Vec<Logical>, Vec<Expr>),
    Aggregate {
        input: Box<Logical>,
        key: Vec<(Variable, Expr)>,
        calls: Vec<(Variable, AggregateCall)>,
    },
    Distinct(Box<Logical>),
    Window(Box<Window>),
    /// A view has no order, so only an ad hoc query has this.
    Sort(Box<Logical>, Vec<SortExpr>),
    Limit(Box<Limit>),
    /// `UNION ALL`. The inputs' columns have the types of its own.
    Union(Vec<Logical>, Vec<Variable>),
    Unnest(Box<Unnest>),
    TimeWindow(Box<TimeWindow>),
    /// The planner's: the rows of the enclosing [`Domain`] with this number.
    Domain(usize, Vec<Variable>),
    /// The planner's: all that have this number give the same rows, which are computed once.
    Shared(usize, Box<Logical>),
}

/// An expression, with the subqueries whose results it names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    pub expr: Expr,
    /// One can name the result of an earlier one.
    pub subqueries: Vec<Subquery>,
}

impl From<Expr> for Scalar {
    fn from(expr: Expr) -> Self {
        Self { expr, subqueries: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subquery {
    pub result: Variable,
    pub kind: SubqueryKind,
    /// It can name the variables of the queries around it, until the planner has moved those into `conditions`.
    pub plan: Logical,
    /// Which of its rows count for a row of the enclosing query.
    pub conditions: Vec<Expr>,
    pub domain: Option<Domain>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::large_enum_variant, reason = "a query has few")]
pub enum SubqueryKind {
    /// Of its one column.
    Value,
    Exists,
    /// The two can be compared as they are.
    In {
        sought: Expr,
        selected: Expr,
    },
}

/// The distinct values that a subquery takes from the enclosing query. It is computed for all of them at once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Domain {
    pub number: usize,
    pub columns: Vec<Variable>,
}

/// Its right side can name the left's variables, as `LATERAL` does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Join {
    pub left: Logical,
    pub right: Logical,
    /// For each side: whether its rows stay when they have no match.
    pub is_preserved: [bool; 2],
    pub conditions: Vec<Scalar>,
    /// Of the left side, for the right.
    pub domain: Option<Domain>,
}

impl Join {
    /// Whether it is `FOR SYSTEM_TIME AS OF`, so that its sides are not alike.
    pub fn is_as_of(&self) -> bool {
        self.conditions.iter().any(|condition| markers::arguments(&condition.expr, markers::AS_OF).is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AggregateCall {
    /// As it is shown.
    pub name: String,
    pub function: Function,
    /// `None` for `count(*)`.
    pub argument: Option<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub order: Vec<SortExpr>,

    /// Whether a group is to have one row at most, so that a key of the input can make the aggregate needless.
    pub expects_one_row: bool,
}

impl AggregateCall {
    pub fn new(name: &str, function: Function, argument: Option<Expr>) -> Self {
        Self {
            name: name.to_owned(),
            function,
            argument,
            distinct: false,
            filter: None,
            order: Vec::new(),

            expects_one_row: false,
        }
    }

    pub fn count_rows() -> Self {
        Self::new("count", Function::Count, None)
    }

    /// Makes it pass over other rows. Nothing is evaluated for them, as in `sum(1 / x) FILTER (WHERE x <> 0)`.
    pub fn restrict(&mut self, condition: Expr) {
        for value in self.argument.iter_mut().chain(self.order.iter_mut().map(|key| &mut key.expr)) {
            if !matches!(value, Expr::Column(_) | Expr::Literal(..)) {
                *value = only_if(condition.clone(), std::mem::take(value));
            }
        }
        self.filter = [condition].into_iter().chain(self.filter.take()).reduce(Expr::and);
    }
}

/// NULL where the condition does not hold.
pub fn only_if(condition: Expr, value: Expr) -> Expr {
    Expr::Case(Case::new(None, vec![(Box::new(condition), Box::new(value))], None))
}

/// The input's columns, then one for each call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub input: Logical,
    pub partition: Vec<Expr>,
    pub order: Vec<SortExpr>,
    pub calls: Vec<(Variable, WindowCall)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WindowCall {
    pub function: FrameFunction,
    /// What it reads.
    pub call: AggregateCall,
    pub frame: Frame<Expr>,
}

/// Some of the first rows of each partition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Limit {
    pub input: Logical,
    /// With one, as for `DISTINCT ON`, the binder gives it a `fetch` of 1.
    pub partition: Vec<Expr>,
    pub order: Vec<SortExpr>,
    pub skip: Option<Scalar>,
    pub fetch: Option<Scalar>,
}

/// The input's columns, then an element of each array, then their place from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unnest {
    pub input: Logical,
    pub arrays: Vec<(Variable, Expr)>,
    /// The one of the elements that is that place.
    pub ordinal: Option<Variable>,
}

/// The input's columns, then the start and the end of each window that a row's time is in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TimeWindow {
    pub input: Logical,
    pub time: Expr,
    pub shape: WindowShape,
    pub bounds: [Variable; 2],
}

/// Lengths are in microseconds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::large_enum_variant, reason = "a query has few")]
pub enum WindowShape {
    Fixed {
        size: i64,
        slide: i64,
    },
    Session {
        gap: i64,
    },
    /// The row has its bounds already.
    Given {
        bounds: [Expr; 2],
        longest: i64,
        has_distinct_starts: bool,
    },
}

impl Logical {
    pub fn columns(&self) -> Vec<Variable> {
        fn defined<T>(items: &[(Variable, T)]) -> Vec<Variable> {
            items.iter().map(|(variable, _)| *variable).collect()
        }
        match self {
            Self::OneRow => Vec::new(),
            Self::Scan { columns, .. } | Self::Union(_, columns) | Self::Domain(_, columns) => columns.clone(),
            Self::Project(_, items) => defined(items),
            Self::Filter(input, _) | Self::Distinct(input) | Self::Sort(input, _) | Self::Shared(_, input) => {
                input.columns()
            }
            Self::Join(join) => [join.left.columns(), join.right.columns()].concat(),
            Self::InnerJoin(inputs, _) => inputs.iter().flat_map(Self::columns).collect(),
            Self::Aggregate { key, calls, .. } => [defined(key), defined(calls)].concat(),
            Self::Window(window) => [window.input.columns(), defined(&window.calls)].concat(),
            Self::Limit(limit) => limit.input.columns(),
            Self::Unnest(unnest) => [unnest.input.columns(), defined(&unnest.arrays)].concat(),
            Self::TimeWindow(window) => [window.input.columns(), window.bounds.into()].concat(),
        }
    }

    pub fn projected(self, items: Vec<(Variable, Scalar)>) -> Self {
        Self::Project(Box::new(self), items)
    }

    /// With only these of its columns.
    pub fn narrowed(self, columns: &[Variable]) -> Self {
        self.projected(columns.iter().map(|&column| (column, column.expr().into())).collect())
    }

    /// With more columns after its own.
    pub fn extended(self, more: Vec<(Variable, Scalar)>) -> Self {
        if more.is_empty() {
            return self;
        }
        let own = self.columns().into_iter().map(|column| (column, column.expr().into()));
        self.projected(own.chain(more).collect())
    }

    pub fn filtered(self, conditions: impl IntoIterator<Item = impl Into<Scalar>>) -> Self {
        let conditions = Vec::from_iter(conditions.into_iter().map(Into::into));
        if conditions.is_empty() { self } else { Self::Filter(Box::new(self), conditions) }
    }

    pub fn joined(self, right: Self, is_preserved: [bool; 2], conditions: Vec<Expr>) -> Self {
        let conditions = conditions.into_iter().map(Scalar::from).collect();
        Self::Join(Box::new(Join { left: self, right, is_preserved, conditions, domain: None }))
    }

    pub fn aggregated(self, key: Vec<(Variable, Expr)>, calls: Vec<(Variable, AggregateCall)>) -> Self {
        Self::Aggregate { input: Box::new(self), key, calls }
    }

    pub fn unnested(self, arrays: Vec<(Variable, Expr)>) -> Self {
        Self::Unnest(Box::new(Unnest { input: self, arrays, ordinal: None }))
    }
}
