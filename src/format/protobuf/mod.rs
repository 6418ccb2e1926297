//! Protobuf, in the registry's wire format.

mod built_in;
mod flat;
mod layout;
pub mod read;
mod relax;
pub mod schema;
#[cfg(test)]
mod tests;
mod well_known;
mod wire;
