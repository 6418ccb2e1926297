//! The table functions that give each row its windows in time.

use sqlparser::ast::ObjectName;

use super::build::function_name;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Tumble,
    Hop,
    Cumulate,
    Session,
}

pub fn named(name: &ObjectName) -> Option<Kind> {
    let name = function_name(name);
    [Kind::Tumble, Kind::Hop, Kind::Cumulate, Kind::Session]
        .into_iter()
        .find(|kind| kind.name().eq_ignore_ascii_case(&name))
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tumble => "TUMBLE",
            Self::Hop => "HOP",
            Self::Cumulate => "CUMULATE",
            Self::Session => "SESSION",
        }
    }

    /// Those that it takes after the table and the time.
    pub fn lengths(self) -> &'static [&'static str] {
        match self {
            Self::Tumble => &["size"],
            Self::Hop => &["slide", "size"],
            Self::Cumulate => &["step", "size"],
            Self::Session => &["gap"],
        }
    }
}
