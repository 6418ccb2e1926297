//! `DISTINCT`. It keeps keys, and gives its input's rows in its order.

use std::sync::Arc;

use arrow::array::BooleanArray;
use async_stream::try_stream;
use futures_util::{Stream, TryStreamExt};

use super::context::Context;
use super::keys::{KeyNumbers, keys};
use super::row_set::RowSet;
use crate::read::sql::error::Result;
use crate::sql::adhoc::Node;

pub fn distinct<'a>(
    input: &'a Arc<Node>,
    key: &'a [usize],
    cx: &'a Context,
) -> impl Stream<Item = Result<RowSet>> + 'a {
    try_stream! {
        let mut input = cx.open(input);
        let mut seen = KeyNumbers::default();
        let mut memory = cx.reservation();
        while let Some(rows) = input.try_next().await? {
            let is_new = Vec::from_iter(keys(&rows, key)?.iter().map(|key| seen.insert(key.data()).1));
            memory.resize(seen.bytes())?;
            yield rows.filter(&BooleanArray::from(is_new))?;
        }
    }
}
