//! Aggregates and window functions.

use datafusion_expr::Expr;

use super::Builder;
use crate::plan::{Call, ColumnId, FrameCall, Function, SortKey};
use crate::row::{Column, Type};
use crate::sql::adhoc::node::{Bound, WindowCalls};
use crate::sql::adhoc::relation::{Relation, RelationOp};
use crate::sql::binding::typed::Result;
use crate::sql::graph::column_reference;
use crate::sql::logical::{AggregateCall, Logical, Variable, Window};

impl Builder<'_> {
    pub(super) fn aggregate(
        &mut self,
        input: &Logical,
        key: &[(Variable, Expr)],
        written: &[(Variable, AggregateCall)],
    ) -> Result<Relation> {
        let mut input = self.build(input)?;
        let key_ids = self.values(key.iter().map(|(_, expr)| expr), &mut input)?;
        let calls =
            written.iter().map(|(result, call)| self.call(*result, call, &mut input)).collect::<Result<Vec<_>>>()?;
        if let ([], [only]) = (key, &calls[..]) {
            input = self.only_the_extreme(only, input);
        }
        self.define(key.iter().map(|(variable, _)| *variable), &key_ids);
        let results = self.define_anew(&Vec::from_iter(written.iter().map(|(result, _)| *result)));
        Ok(Relation::new(RelationOp::Aggregate {
            input: Box::new(input),
            key: key_ids,
            calls: results.into_iter().zip(calls).collect(),
        }))
    }

    /// A lone `min` or `max` of a table's column needs one row, which a key or an index can find at once.
    fn only_the_extreme(&self, call: &Call, mut input: Relation) -> Relation {
        let (Function::Min | Function::Max, Some(column), None, RelationOp::Scan(_)) =
            (call.function, call.argument, call.filter, &input.step)
        else {
            return input;
        };
        let descending = call.function == Function::Max;
        input.filter(column_reference(ColumnId(column)).is_not_null(), &self.columns);
        input.sort(vec![SortKey { column, descending, nulls_first: descending }]);
        input.limited(Bound::first(1))
    }

    fn call(&mut self, result: Variable, written: &AggregateCall, input: &mut Relation) -> Result<Call> {
        let argument = self.values(&written.argument, input)?.pop();
        Ok(Call {
            function: written.function,
            argument: argument.map(|id| id.0),
            argument_type: argument.and_then(|id| Type::holding(self.columns.ty(id))).unwrap_or(Type::BigInt),
            distinct: written.distinct,
            filter: self.values(&written.filter, input)?.pop().map(|id| id.0),
            order: self.order(&written.order, input)?,
            ordered_by_argument: false,
            result: Column::new(&written.name, self.variables.column_type(result)),
        })
    }

    pub(super) fn window(&mut self, window: &Window) -> Result<Relation> {
        let mut input = self.build(&window.input)?;
        let partition = self.values(&window.partition, &mut input)?.into_iter().map(|id| id.0).collect();
        let order = self.order(&window.order, &mut input)?;
        let mut calls = Vec::new();
        for (result, written) in &window.calls {
            let frame = written.frame.try_map(|edge| self.values([edge], &mut input).map(|ids| ids[0].0))?;
            calls.push(FrameCall {
                function: written.function,
                call: self.call(*result, &written.call, &mut input)?,
                frame,
            });
        }
        let results = self.define_anew(&Vec::from_iter(window.calls.iter().map(|(result, _)| *result)));
        Ok(Relation::new(RelationOp::Window(
            Box::new(input),
            results,
            Box::new(WindowCalls { partition, order, calls }),
        )))
    }
}
