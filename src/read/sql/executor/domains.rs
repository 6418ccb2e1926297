//! Evaluates a scan's constraints.

use arrow::array::{Array, ArrayRef, AsArray};

use super::context::Context;
use super::keys::packed_values;
use super::row_set::RowSet;
use crate::read::sql::error::Result;
use crate::read::sql::path::{Domain, Domains, after};
use crate::row::packed::{self, NULL};
use crate::sql::adhoc::{Constraint, Scalar, Test};

/// To look up more values than this, one by one, can take longer than to read all the rows.
pub const MAX_SOUGHT_VALUES: usize = 10_000;

pub async fn domains(constraints: &[Constraint], cx: &Context) -> Result<Domains> {
    let mut domains = Domains::new();
    for Constraint { column, test } in constraints {
        match narrow(domains.entry(*column).or_default(), test, cx).await {
            // An earlier condition may rule the value out. If not, the filter fails on it.
            Err(error) if error.is_of_data() => {}
            outcome => outcome?,
        }
    }
    Ok(domains)
}

async fn value_of(scalar: &Scalar, cx: &Context) -> Result<ArrayRef> {
    cx.evaluate(scalar, &RowSet::one_row()).await
}

async fn packed_value_of(scalar: &Scalar, cx: &Context) -> Result<Option<Vec<u8>>> {
    Ok(packed_values(&value_of(scalar, cx).await?).next().flatten())
}

fn one_of(domain: &mut Domain, values: &ArrayRef) {
    if values.len() <= MAX_SOUGHT_VALUES {
        domain.only(packed_values(values).flatten().collect());
    }
}

async fn narrow(domain: &mut Domain, test: &Test, cx: &Context) -> Result<()> {
    match test {
        Test::OneOf(scalars) => {
            let mut values = Vec::new();
            for scalar in scalars {
                values.extend(packed_value_of(scalar, cx).await?);
            }
            domain.only(values);
        }
        Test::ElementOf(array) => match value_of(array, cx).await?.as_list::<i32>().iter().next().flatten() {
            Some(elements) => one_of(domain, &elements),
            None => domain.only(Vec::new()),
        },
        Test::InSubquery(subquery) => one_of(domain, &cx.value_set(subquery).await?.values),
        Test::JoinKey(number) => {
            if let Some((_, values)) = cx.join_keys.iter().find(|(own, _)| own == number) {
                domain.only(values.to_vec());
            }
        }
        Test::Above { value, is_inclusive } => match packed_value_of(value, cx).await? {
            Some(value) => domain.within(if *is_inclusive { value } else { after(&value) }..vec![NULL]),
            None => domain.only(Vec::new()),
        },
        Test::Below { value, is_inclusive } => match packed_value_of(value, cx).await? {
            Some(value) => domain.within(Vec::new()..if *is_inclusive { after(&value) } else { value }),
            None => domain.only(Vec::new()),
        },
        Test::Like(pattern) => {
            let pattern = value_of(pattern, cx).await?;
            let pattern = pattern.as_string::<i32>().iter().next().flatten().unwrap_or_default();
            if let Some(start) = pattern.split(['%', '_', '\\']).next().filter(|start| !start.is_empty()) {
                let mut prefix = Vec::new();
                packed::put_bytes_prefix(&mut prefix, start.as_bytes());
                domain.within(prefix.clone()..after(&prefix));
            }
        }
        Test::IsNull => domain.only(vec![vec![NULL]]),
        Test::IsNotNull => domain.within(Vec::new()..vec![NULL]),
    }
    Ok(())
}
