//! What the bearer of a token may do. Whatever it is not given, it is denied.

use super::QueryError;

/// Some of a topology's names, in any letter case.
#[derive(Debug, PartialEq, Eq)]
pub enum Names {
    All,
    Only(Vec<String>),
}

impl Names {
    fn contains(&self, wanted: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.iter().any(|name| name.eq_ignore_ascii_case(wanted)),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Grant {
    read: Names,
    append: Names,
    sees_dead_letters: bool,
    is_unlimited: bool,
}

impl Grant {
    pub fn everything() -> Self {
        Self { read: Names::All, append: Names::All, sees_dead_letters: true, is_unlimited: true }
    }

    pub fn limited(read: Names, append: Names, sees_dead_letters: bool) -> Self {
        Self { read, append, sees_dead_letters, is_unlimited: false }
    }

    /// A view, a source or a journal.
    pub fn may_read(&self, relation: &str) -> bool {
        self.read.contains(relation)
    }

    pub fn may_read_all(&self) -> bool {
        self.read == Names::All
    }

    pub fn may_append(&self, journal: &str) -> bool {
        self.append.contains(journal)
    }

    pub fn sees_dead_letters(&self) -> bool {
        self.sees_dead_letters
    }

    /// Only then may it act as an instance, or be told a failure's reason, which can quote any record.
    pub fn is_unlimited(&self) -> bool {
        self.is_unlimited
    }

    /// It does not look at the topology, so a refusal does not say whether the name exists.
    pub fn check_read(&self, relation: &str) -> Result<(), QueryError> {
        if self.may_read(relation) {
            return Ok(());
        }
        Err(QueryError::Forbidden("this name is not among those that the token may `read`".to_owned()))
    }

    pub fn check_append(&self, journal: &str) -> Result<(), QueryError> {
        if self.may_append(journal) {
            return Ok(());
        }
        Err(QueryError::Forbidden("this name is not among those that the token may `append` to".to_owned()))
    }

    pub fn check_dead_letters(&self) -> Result<(), QueryError> {
        if self.sees_dead_letters() {
            return Ok(());
        }
        Err(QueryError::Forbidden("the token does not have `dead_letters: true`".to_owned()))
    }
}
