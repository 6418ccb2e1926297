//! A PostgreSQL table that is kept equal to a view.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sink {
    /// The name that `--connection` gives the database.
    pub connection: String,
    pub table: TableName,
}

/// As PostgreSQL's catalog has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    /// `None` for the first on the connection's search path.
    pub schema: Option<String>,
    pub name: String,
}

/// The table, beside each sink's, that has their positions.
pub const POSITIONS_TABLE: &str = "viewstream_sinks";

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{schema}.")?;
        }
        f.write_str(&self.name)
    }
}
