//! Takes the place of a revised view's publisher, while the outgoing view still writes its topic.

use crate::operator::{Context, Operator};
use crate::row::Batch;
use crate::state::Result;

pub struct Muted;

impl Operator for Muted {
    fn apply(&mut self, _: usize, _: &Batch, _: &mut Context) -> Result<()> {
        Ok(())
    }
}
