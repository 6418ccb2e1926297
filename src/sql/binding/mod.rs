//! Expressions whose types are known, and the parts from which functions are made.

pub mod bounded;
pub mod call;
pub mod casts;
pub mod executable;
pub mod kernel;
pub mod library;
pub mod outputs;
pub mod overloads;
pub mod parameters;
pub mod physical;
pub mod placeholder;
pub mod readable;
pub mod sql_type;
pub mod typed;
pub mod unify;
pub mod whole_double;
