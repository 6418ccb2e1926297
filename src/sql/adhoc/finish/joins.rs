//! The order of joins, and their keys.

use datafusion_expr::Expr;

use super::scans::Size;
use super::{Finished, Finisher, positions};
use crate::sql::adhoc::columns::Ids;
use crate::sql::adhoc::constraints::{equality, packed_column};
use crate::sql::adhoc::node::{Join, Op};
use crate::sql::adhoc::relation::{Relation, RelationOp};
use crate::sql::binding::typed::Result;
use crate::sql::limits;

impl Finisher<'_> {
    /// For an equality between two sides: the expression of each.
    fn join_key(&self, condition: &Expr, sides: [&Ids; 2]) -> Option<[Expr; 2]> {
        let [left, right] = equality(condition)?;
        let is_of = |expr: &Expr, side: &Ids| {
            let read = self.columns.read_by(expr);
            !read.is_empty() && read.is_subset(side)
        };
        let fitting = [[left, right], [right, left]]
            .into_iter()
            .find(|[first, second]| is_of(first, sides[0]) && is_of(second, sides[1]));
        fitting.map(|exprs| exprs.map(Expr::clone))
    }

    /// Joins the smallest input first, and then always the smallest that shares a key with those before it.
    pub(super) fn ordered(&self, inputs: Vec<Relation>, conditions: Vec<Expr>) -> Result<Relation> {
        let mut inputs = Vec::from_iter(inputs.into_iter().map(|input| (self.size(&input), input)));
        let links = Vec::from_iter(
            conditions.iter().filter_map(equality).map(|sides| sides.map(|side| self.columns.read_by(side))),
        );
        let mut conditions =
            Vec::from_iter(conditions.into_iter().map(|condition| (self.columns.read_by(&condition), condition)));
        let mut take_next = |joined: &Ids| {
            let is_of = |read: &Ids, ids: &Ids| !read.is_empty() && read.is_subset(ids);
            let ways = links.iter().flat_map(|[first, second]| [(first, second), (second, first)]);
            let open = Vec::from_iter(ways.filter(|(near, _)| is_of(near, joined)).map(|(_, far)| far));
            let rank = |(size, input): &(Size, Relation)| (!open.iter().any(|far| is_of(far, &input.ids)), *size);
            let place = (0..inputs.len()).min_by_key(|&place| rank(&inputs[place]))?;
            Some(inputs.remove(place).1)
        };
        let mut joined = take_next(&Ids::new()).expect("a join has inputs");
        while let Some(next) = take_next(&joined.ids) {
            limits::check_deadline()?;
            let ids = &joined.ids | &next.ids;
            let own =
                conditions.extract_if(.., |(read, _)| read.is_subset(&ids)).map(|(_, condition)| condition).collect();
            joined = Relation::new(RelationOp::Join {
                left: Box::new(joined),
                right: Box::new(next),
                conditions: own,
                is_preserved: [false; 2],
            });
        }
        Ok(joined)
    }

    pub(super) fn join(
        &mut self,
        mut sides: [Relation; 2],
        conditions: Vec<Expr>,
        is_preserved: [bool; 2],
        needed: &Ids,
    ) -> Result<Finished> {
        let mut keys = [Vec::new(), Vec::new()];
        let mut computed = [Vec::new(), Vec::new()];
        let mut passed_keys = Vec::new();
        let mut others = Vec::new();
        for condition in conditions {
            let Some(exprs) = self.join_key(&condition, [&sides[0].ids, &sides[1].ids]) else {
                others.push(condition);
                continue;
            };
            let column = packed_column(self.columns, &exprs[1]).filter(|_| !is_preserved[1]);
            passed_keys.push(column.and_then(|id| {
                let number = self.columns.next_number();
                sides[1].scan_of(id)?.join_keys.push((id, number));
                Some(number)
            }));
            for (side, expr) in exprs.into_iter().enumerate() {
                keys[side].push(self.columns.column_for(expr, &mut computed[side])?);
            }
        }
        let mut read = needed | &self.columns.read_by_all(&others);
        read.extend(keys.iter().flatten());
        let [first, second] = sides;
        let [first_computed, second_computed] = computed;
        let (first, first_layout) = self.input(first.computing(first_computed), &read)?;
        let (second, second_layout) = self.input(second.computing(second_computed), &read)?;
        let keys = [positions(&first_layout, &keys[0]), positions(&second_layout, &keys[1])];
        let layout = [first_layout, second_layout].concat();
        let conditions = self.columns.compile_all(&others, &layout)?;
        Ok((Op::Join(Join { sides: [first, second], keys, passed_keys, conditions, is_preserved }), layout))
    }
}
