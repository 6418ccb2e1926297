//! An ad hoc query as it runs. A node names its input's columns by position.
//!
//! A *slot* holds a value that is the same for all of a node's rows: `now()`, a parameter, or a column of an enclosing query.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion_common::ScalarValue;
use datafusion_physical_expr::PhysicalExpr;

use crate::plan::{Call, FrameCall, RelationId, SortKey};

/// The parameters' slots follow it.
pub const NOW_SLOT: usize = 0;

pub struct Node {
    pub op: Op,
    /// Those of the operator's columns that are the node's output.
    pub kept: Vec<usize>,
    /// Of the output.
    pub types: Vec<DataType>,
}

pub enum Op {
    Scan(Scan),
    /// Columns, and the number of rows.
    Constant(Vec<ArrayRef>, usize),
    /// The input's columns, then one for each.
    Compute(Arc<Node>, Vec<Scalar>),
    Filter(Arc<Node>, Vec<Scalar>),
    Join(Join),
    Lateral(Lateral),
    Lookup(Lookup),
    /// The key's columns, then one for each call.
    Aggregate {
        input: Arc<Node>,
        key: Vec<usize>,
        calls: Vec<Call>,
    },
    /// The first row for each value of these columns.
    Distinct(Arc<Node>, Vec<usize>),
    /// With a `bound`, later rows may be left out.
    Sort {
        input: Arc<Node>,
        order: Vec<SortKey>,
        bound: Option<Bound>,
    },
    Limit(Arc<Node>, Bound),
    Union(Vec<Arc<Node>>),
    /// The input's `carried` columns, then an element of each of the `arrays`.
    Unnest {
        input: Arc<Node>,
        carried: Vec<usize>,
        arrays: Vec<usize>,
    },
    /// The input's columns, then one for each call.
    Window(Arc<Node>, Box<WindowCalls>),
}

/// `OFFSET` and `LIMIT`.
#[derive(Clone)]
pub struct Bound {
    pub skip: Option<Scalar>,
    pub fetch: Option<Scalar>,
    /// Whether it also gives the rows before the offset, for a later limit to skip.
    pub keeps_skipped: bool,
}

impl Bound {
    pub fn first(rows: i64) -> Self {
        Self { skip: None, fetch: Some(Scalar::Constant(rows.into())), keeps_skipped: false }
    }
}

pub struct Scan {
    pub relation: RelationId,
    /// The relation's columns that it gives, ascending.
    pub columns: Vec<usize>,
    /// They only narrow what is read. The filters decide.
    pub constraints: Vec<Constraint>,
    pub filters: Vec<Scalar>,
    /// Whether each filter only equates a column with a value. The constraints then say the same, and no more.
    pub has_only_equalities: bool,
    /// By the relation's columns.
    pub order: Vec<SortKey>,
    /// With one, later rows may be left out.
    pub bound: Option<Bound>,
}

/// What every row that is needed has in one of a relation's columns.
pub struct Constraint {
    pub column: usize,
    pub test: Test,
}

/// None of its expressions reads a row.
pub enum Test {
    OneOf(Vec<Scalar>),
    ElementOf(Scalar),
    InSubquery(Arc<Subquery>),
    /// One of the values that the other side of a join has, if it has few. They go by this number.
    JoinKey(usize),
    Above {
        value: Scalar,
        is_inclusive: bool,
    },
    Below {
        value: Scalar,
        is_inclusive: bool,
    },
    Like(Scalar),
    IsNull,
    IsNotNull,
}

/// The first side's columns, then the second's.
pub struct Join {
    /// The first is expected to be the smaller.
    pub sides: [Arc<Node>; 2],
    /// For each side: its columns that must equal the other's.
    pub keys: [Vec<usize>; 2],
    /// For each of those: the number under which the second side's scan takes the first side's values.
    pub passed_keys: Vec<Option<usize>>,
    pub conditions: Vec<Scalar>,
    /// For each side: whether its rows stay when they have no match.
    pub is_preserved: [bool; 2],
}

/// The left side's columns, then the right's, which is run for each of the left's rows.
pub struct Lateral {
    pub left: Arc<Node>,
    pub right: Arc<Node>,
    /// The left side's columns that the right reads, each with its slot.
    pub captures: Vec<(usize, usize)>,
    pub conditions: Vec<Scalar>,
    pub is_outer: bool,
}

/// The rows whose key has these values. It is for a correlated subquery, and keeps its input between runs.
pub struct Lookup {
    pub id: usize,
    pub input: Arc<Node>,
    pub key: Vec<usize>,
    pub values: Vec<Scalar>,
}

pub struct WindowCalls {
    pub partition: Vec<usize>,
    pub order: Vec<SortKey>,
    pub calls: Vec<FrameCall>,
}

#[derive(Clone)]
pub enum Scalar {
    Column(usize),
    Constant(ScalarValue),
    Slot(usize),
    Computed(Arc<Computation>),
}

pub struct Computation {
    pub physical: Arc<dyn PhysicalExpr>,
    /// Has the `columns`, and then the `subqueries`. What `physical` reads beyond that are the `slots`.
    pub schema: SchemaRef,
    pub columns: Vec<usize>,
    /// How many columns it knows its input to have. Its subqueries find each other's results after those.
    pub width: usize,
    /// In the order in which they are run.
    pub subqueries: Vec<SubqueryCall>,
    pub slots: Vec<usize>,
    pub result: DataType,
    /// The size of its largest literal, of which each row can get a copy.
    pub literal_bytes: usize,
    /// Whether it only compares and converts values.
    pub is_cheap: bool,
}

pub struct SubqueryCall {
    pub subquery: Arc<Subquery>,
    /// The input's columns that it reads, each with its slot.
    pub captures: Vec<(usize, usize)>,
    /// For `IN`.
    pub sought: Option<Scalar>,
    /// It is run only for the rows that meet these. They read the input's columns, and then the earlier subqueries'.
    pub guards: Vec<Scalar>,
}

pub struct Subquery {
    pub id: usize,
    pub kind: SubqueryKind,
    pub root: Arc<Node>,
    /// The slots of all the enclosing queries' columns that it reads. Its result depends on nothing else that changes.
    pub outer_slots: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SubqueryKind {
    Value,
    Exists,
    In,
}
