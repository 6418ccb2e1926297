//! A view's logical plan, lowered to steps of the [`Graph`].

pub mod aggregate;

pub mod dispatch;
pub mod filter;
pub mod join;
pub mod join_condition;
pub mod join_order;
pub mod journal;
pub mod key;
pub mod output;
pub mod over;
pub mod publishing;
pub mod rank;
pub mod source;
pub mod stores;
pub mod subquery;
pub mod union;
pub mod unnest;
pub mod window;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use datafusion_expr::{Expr, ExprSchemable};

use super::Problem;
use super::binder::Catalog;
use super::binding::call::{CAST, Call};
use super::binding::readable::readable;
use super::graph::flow::Flow;
use super::graph::{ColumnId, Draft, Formula, Graph, column_id, column_reference, ids_in};
use super::logical::{Variable, Variables, markers, substituted, variables_in};
use crate::plan::{JoinOrder, RelationId};
use crate::row::{Column, Type};
use crate::state::Expiry;
use crate::topology::View;

pub type Result<T> = std::result::Result<T, Problem>;

/// The relations that SQL can name, by name in lower case.
#[derive(Default)]
pub struct Tables {
    pub flows: BTreeMap<String, Flow>,
    /// Every record of each table source.
    pub histories: BTreeMap<String, Flow>,
    /// Each journal with its versions. Where they must be counted first, only a query that names them waits for that.
    pub versioned: BTreeMap<String, Flow>,
}

/// What a view's logical plan refers to.
#[derive(Default)]
pub struct Query {
    pub variables: Variables,
    pub catalog: Catalog,
    /// Those that its state was built with, if it has any yet. `None` if it is to have the layout of format 1.
    pub join_orders: Option<Vec<JoinOrder>>,
}

/// Lowers one relation.
pub struct Lowering<'a> {
    pub graph: &'a mut Graph,
    pub tables: &'a Tables,
    pub query: &'a Query,
    pub owner: RelationId,
    /// The name that its stores and clocks are kept under.
    pub id: &'a str,
    pub stores: Stores,
    pub grace: Option<i64>,
    pub ttl: Option<i64>,
    /// How long after its end a closed window stays in the stores being made.
    pub retention: Option<i64>,
    pub used: Used,
    pub warnings: Vec<Problem>,
    /// The last rank that a filter further up keeps, by the ranking's variable.
    pub ranks: HashMap<Variable, i64>,
    /// Those that have been lowered, by their numbers.
    pub shared: HashMap<usize, Flow>,
    pub domains: HashMap<usize, Flow>,
    /// One for each inner join so far.
    pub join_orders: Vec<JoinOrder>,
    /// How many `SESSION`s have not been grouped yet.
    pub open_sessions: usize,
    /// The table alias by which each column was last named.
    qualifiers: RefCell<HashMap<ColumnId, String>>,
}

/// A relation's stores and clocks are numbered as they are met in its plan.
#[derive(Default)]
pub struct Stores {
    count: u8,
    /// The numbers that its state has, by those that they replace.
    pub numbers: BTreeMap<u8, u8>,
    clocks: usize,
    /// Whether it has stores that last, and stores that expire.
    pub kinds: [bool; 2],
    /// For the step that is being made.
    expiries: Vec<Expiry>,
}

/// Which of a view's settings have had an effect.
#[derive(Default)]
pub struct Used {
    pub grace: bool,
    pub retention: bool,
    pub ttl: bool,
}

/// Expressions gathered to be computed in one step.
#[derive(Default)]
pub struct Computed {
    formulas: Vec<Formula>,
    ids: Vec<ColumnId>,
}

impl<'a> Lowering<'a> {
    pub fn new(graph: &'a mut Graph, tables: &'a Tables, query: &'a Query, owner: RelationId, id: &'a str) -> Self {
        Self {
            graph,
            tables,
            query,
            owner,
            id,
            stores: Stores::default(),
            grace: None,
            ttl: None,
            retention: None,
            used: Used::default(),
            warnings: Vec::new(),
            shared: HashMap::new(),
            domains: HashMap::new(),
            join_orders: Vec::new(),
            ranks: HashMap::new(),
            open_sessions: 0,
            qualifiers: RefCell::default(),
        }
    }

    pub fn with_settings(self, view: &View) -> Self {
        let [grace, ttl, retention] =
            [&view.grace, &view.ttl, &view.retention].map(|length| length.as_ref().map(|length| length.micros));
        // What leads to a final row is of no use once its window has closed.
        let retention = if view.emits_final.is_some() { Some(0) } else { retention };
        Self { grace, ttl, retention, ..self }
    }

    /// The column that holds `expr`, and its spelling. It is added to `computed` unless it exists.
    /// `scope` has a variable for each of the flow's columns.
    pub fn value(
        &mut self,
        expr: &Expr,
        flow: &Flow,
        scope: &[Variable],
        computed: &mut Computed,
    ) -> Result<(ColumnId, String)> {
        let column_of = |variable: Variable| flow.columns[place_of(scope, variable)].clone();
        if let Some(variable) = Variable::of(expr) {
            return Ok(column_of(variable));
        }
        let (resolved, text) = self.formula(self.resolve(expr, flow, scope))?;
        let name = match expr {
            Expr::ScalarFunction(call)
                if call.name() == "get_field"
                    && let Some(Expr::Literal(field, _)) = call.args.last() =>
            {
                field.to_string()
            }
            // A union casts a column, and keeps its name.
            _ if let Some(variable) = operand_of_cast(expr).and_then(Variable::of) => column_of(variable).1,
            _ => text.clone(),
        };
        if let Some(id) = flow.column_holding(&resolved) {
            return Ok((id, name));
        }
        let ty = storable(&resolved.get_type(&self.graph.schema_for(&resolved)?)?, &text)?;
        let id = self.add_formula((resolved, text), Column::new(&name, ty), computed);
        Ok((id, name))
    }

    /// The same, under the alias of the variable that gets the value, if that has one.
    pub fn value_of(
        &mut self,
        variable: Variable,
        expr: &Expr,
        flow: &Flow,
        scope: &[Variable],
        computed: &mut Computed,
    ) -> Result<(ColumnId, String)> {
        let before = computed.ids.len();
        let (id, own_name) = self.value(expr, flow, scope, computed)?;
        let earlier_name =
            scope.iter().position(|&earlier| earlier == variable).map(|place| flow.columns[place].1.as_str());
        let name = earlier_name.or(self.query.variables.alias(variable)).map_or(own_name, str::to_owned);
        if computed.ids.len() > before {
            self.graph.columns[id].name.clone_from(&name);
        }
        Ok((id, name))
    }

    /// The same, for an expression whose columns are named by id.
    pub fn resolved_value(&mut self, expr: Expr, flow: &Flow, computed: &mut Computed) -> Result<ColumnId> {
        if let Some(id) = column_id(&expr).or_else(|| flow.column_holding(&expr)) {
            return Ok(id);
        }
        let ty = expr.get_type(&self.graph.schema_for(&expr)?)?;
        let (expr, text) = self.formula(expr)?;
        let column = Column::new(&text, storable(&ty, &text)?);
        Ok(self.add_formula((expr, text), column, computed))
    }

    pub fn add_formula(&mut self, formula: Formula, column: Column, computed: &mut Computed) -> ColumnId {
        if let Some(at) = computed.formulas.iter().position(|(known, _)| *known == formula.0)
            && self.graph.columns[computed.ids[at]].ty == column.ty
        {
            return computed.ids[at];
        }
        let id = self.graph.column(column);
        computed.formulas.push(formula);
        computed.ids.push(id);
        id
    }

    pub fn compute(&mut self, flow: &mut Flow, computed: Computed) {
        if !computed.ids.is_empty() {
            flow.step = self.graph.add(Draft::Compute(computed.formulas), vec![flow.step], computed.ids, self.owner);
        }
    }

    /// The same, and a later use of one of the expressions finds its column.
    pub fn compute_known(&mut self, flow: &mut Flow, computed: Computed) {
        flow.known.extend(computed.formulas.iter().map(|(expr, _)| expr.clone()).zip(computed.ids.clone()));
        self.compute(flow, computed);
    }

    /// Names an expression's columns by id.
    pub fn resolve(&self, expr: &Expr, flow: &Flow, scope: &[Variable]) -> Expr {
        let id_of = |variable: Variable| flow.columns[place_of(scope, variable)].0;
        for variable in variables_in(expr) {
            if let Some(table) = self.query.variables.table(variable) {
                self.qualifiers.borrow_mut().insert(id_of(variable), table.to_owned());
            }
        }
        substituted(expr.clone(), &|variable| Some(column_reference(id_of(variable))))
    }

    /// A table's flow, without the built-in columns that the query does not mention.
    pub fn scanned(&self, flow: &Flow, table: &str) -> Flow {
        let visible = BTreeSet::from_iter(self.query.catalog[table].columns.iter().map(|column| &column.name));
        Flow {
            columns: flow.columns.iter().filter(|(_, name)| visible.contains(name)).cloned().collect(),
            ..flow.clone()
        }
    }

    pub fn has_column(&self, table: &str, name: &str) -> bool {
        self.query.catalog[table].columns.iter().any(|column| column.name == name)
    }

    /// Checks that an expression whose columns are named by id can run, and gives it its text.
    pub fn formula(&self, expr: Expr) -> Result<Formula> {
        if markers::reads_clock(&expr) {
            let hint = "compare a time with it in WHERE, as in `at > now() - INTERVAL '1 hour'`: joined with AND, \
                        and with an interval of days or less";
            return Err(Problem::new("`now` cannot be used this way, since every row would keep changing", hint)
                .at_words("now"));
        }
        let names: Vec<&str> = ids_in(&expr).map(|id| self.graph.columns[id].name.as_str()).collect();
        let name_of = |part: &Expr| {
            let id = column_id(part)?;
            let name = &self.graph.columns[id].name;
            let is_ambiguous = names.iter().filter(|other| *other == name).count() > 1;
            let table = self.qualifiers.borrow().get(&id).filter(|_| is_ambiguous).cloned();
            Some(table.map_or_else(|| name.clone(), |table| format!("{table}.{name}")))
        };
        let text = format!("{:.200}", readable(&expr, &name_of));
        Ok((expr, text))
    }
}

pub fn place_of(scope: &[Variable], variable: Variable) -> usize {
    scope.iter().position(|&own| own == variable).expect("the planner has left no outer variable")
}

pub fn storable(arrow: &arrow::datatypes::DataType, what: &str) -> Result<Type> {
    Type::holding(arrow).ok_or_else(|| Problem::new(format!("no column can hold `{what}`"), "cast it to text"))
}

fn operand_of_cast(expr: &Expr) -> Option<&Expr> {
    match (expr, Call::of(expr)) {
        (Expr::Cast(cast), _) => Some(&cast.expr),
        (_, Some((call, [operand]))) if call.name == CAST => Some(operand),
        _ => None,
    }
}
