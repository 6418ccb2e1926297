//! The statements that the connection itself carries out, and queries, which it hands on.

use crate::read::sql::SqlError;

/// The text of a query.
#[derive(Clone, Debug, PartialEq)]
pub struct Sql {
    pub text: String,
    /// How many characters of the client's text came before it.
    pub offset: usize,
    pub is_explain: bool,
}

impl Sql {
    /// Makes an error's position count from the start of the client's text.
    pub fn locate(&self, error: SqlError) -> SqlError {
        SqlError { position: error.position.map(|position| position + self.offset), ..error }
    }
}

/// A setting's name is its key, and `None` for a name means all.
#[derive(Debug, PartialEq)]
pub enum Command {
    Empty,
    Query(Sql),
    Begin {
        tag: &'static str,
        isolation: Option<&'static str>,
    },
    End {
        is_commit: bool,
        chains: bool,
    },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    SetTransaction {
        isolation: Option<&'static str>,
    },
    Set {
        key: String,
        value: Option<String>,
        is_local: bool,
    },
    Reset(Option<String>),
    Show(Option<String>),
    Declare {
        name: String,
        is_binary: bool,
        is_held: bool,
        query: Sql,
    },
    Fetch {
        name: String,
        count: u64,
        is_move: bool,
    },
    Close(Option<String>),
    Deallocate(Option<String>),
    DiscardAll,
    /// It has nothing to act on here, and is answered with this tag.
    Nothing(&'static str),
}

impl Command {
    /// Whether it may come in a transaction that has failed.
    pub fn may_follow_failure(&self) -> bool {
        matches!(self, Self::Empty | Self::End { .. } | Self::RollbackTo(_))
    }
}
