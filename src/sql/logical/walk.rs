//! Goes through a plan's inputs, expressions and variables.

use datafusion_expr::{Expr, SortExpr};

use super::plan::{AggregateCall, Join, Limit, Logical, Scalar, Subquery, SubqueryKind, Window, WindowShape};
use super::variables::{Variable, VariableSet, substituted, variables_in};

/// What one operator is made of.
#[derive(Default)]
pub struct Parts<'a> {
    pub inputs: Vec<&'a mut Logical>,
    /// Those of its expressions.
    pub subqueries: Vec<&'a mut Logical>,
    pub exprs: Vec<&'a mut Expr>,
    /// The variables that it gives values, and those that it names outside any expression.
    pub variables: Vec<&'a mut Variable>,
}

impl<'a> Parts<'a> {
    fn add_scalar(&mut self, Scalar { expr, subqueries }: &'a mut Scalar) {
        self.exprs.push(expr);
        for Subquery { result, kind, plan, conditions, domain } in subqueries {
            self.variables.push(result);
            self.variables.extend(domain.iter_mut().flat_map(|domain| &mut domain.columns));
            self.subqueries.push(plan);
            self.exprs.extend(conditions);
            if let SubqueryKind::In { sought, selected } = kind {
                self.exprs.extend([sought, selected]);
            }
        }
    }

    fn add_order(&mut self, order: &'a mut [SortExpr]) {
        self.exprs.extend(order.iter_mut().map(|key| &mut key.expr));
    }

    fn add_values(&mut self, values: &'a mut [(Variable, Expr)]) {
        for (variable, expr) in values {
            self.variables.push(variable);
            self.exprs.push(expr);
        }
    }

    fn add_call(&mut self, result: &'a mut Variable, call: &'a mut AggregateCall) {
        self.variables.push(result);
        self.exprs.extend(call.argument.iter_mut().chain(&mut call.filter));
        self.add_order(&mut call.order);
    }

    fn add_join(&mut self, Join { left, right, conditions, domain, .. }: &'a mut Join) {
        self.inputs.extend([left, right]);
        self.variables.extend(domain.iter_mut().flat_map(|domain| &mut domain.columns));
        conditions.iter_mut().for_each(|condition| self.add_scalar(condition));
    }

    fn add_window(&mut self, Window { input, partition, order, calls }: &'a mut Window) {
        self.inputs.push(input);
        self.exprs.extend(partition);
        self.add_order(order);
        for (result, call) in calls {
            self.add_call(result, &mut call.call);
            self.exprs.extend(call.frame.values_mut());
        }
    }

    fn add_limit(&mut self, Limit { input, partition, order, skip, fetch }: &'a mut Limit) {
        self.inputs.push(input);
        self.exprs.extend(partition);
        self.add_order(order);
        skip.iter_mut().chain(fetch).for_each(|count| self.add_scalar(count));
    }
}

impl Logical {
    pub fn parts(&mut self) -> Parts<'_> {
        let mut parts = Parts::default();
        match self {
            Self::OneRow => {}
            Self::Scan { columns, key, .. } => parts.variables.extend(columns.iter_mut().chain(key)),
            Self::Domain(_, columns) => parts.variables.extend(columns),
            Self::Project(input, items) => {
                parts.inputs.push(input);
                for (variable, value) in items {
                    parts.variables.push(variable);
                    parts.add_scalar(value);
                }
            }
            Self::Filter(input, conditions) => {
                parts.inputs.push(input);
                conditions.iter_mut().for_each(|condition| parts.add_scalar(condition));
            }
            Self::Join(join) => parts.add_join(join),
            Self::InnerJoin(inputs, conditions) => {
                parts.inputs.extend(inputs);
                parts.exprs.extend(conditions);
            }
            Self::Aggregate { input, key, calls } => {
                parts.inputs.push(input);
                parts.add_values(key);
                calls.iter_mut().for_each(|(result, call)| parts.add_call(result, call));
            }
            Self::Distinct(input) | Self::Shared(_, input) => parts.inputs.push(input),
            Self::Window(window) => parts.add_window(window),
            Self::Sort(input, order) => {
                parts.inputs.push(input);
                parts.add_order(order);
            }
            Self::Limit(limit) => parts.add_limit(limit),
            Self::Union(inputs, columns) => {
                parts.inputs.extend(inputs);
                parts.variables.extend(columns);
            }
            Self::Unnest(unnest) => {
                parts.inputs.push(&mut unnest.input);
                parts.add_values(&mut unnest.arrays);
                parts.variables.extend(&mut unnest.ordinal);
            }
            Self::TimeWindow(window) => {
                parts.inputs.push(&mut window.input);
                parts.exprs.push(&mut window.time);
                parts.variables.extend(&mut window.bounds);
                if let WindowShape::Given { bounds, .. } = &mut window.shape {
                    parts.exprs.extend(bounds);
                }
            }
        }
        parts
    }

    /// Its inputs, and then its subqueries.
    pub fn children(&mut self) -> Vec<&mut Self> {
        let Parts { mut inputs, subqueries, .. } = self.parts();
        inputs.extend(subqueries);
        inputs
    }

    /// The variables that it takes from the queries around it.
    pub fn outer_variables(&mut self) -> VariableSet {
        let mut named = VariableSet::new();
        let mut defined = VariableSet::new();
        self.gather(&mut named, &mut defined);
        &named - &defined
    }

    fn gather(&mut self, named: &mut VariableSet, defined: &mut VariableSet) {
        let Parts { inputs, subqueries, exprs, variables } = self.parts();
        named.extend(exprs.into_iter().flat_map(|expr| variables_in(expr)));
        defined.extend(variables.into_iter().map(|variable| *variable));
        for child in inputs.into_iter().chain(subqueries) {
            child.gather(named, defined);
        }
    }

    /// Whether it, or an operator beneath it, is such.
    pub fn has(&mut self, is_wanted: &dyn Fn(&Self) -> bool) -> bool {
        is_wanted(self) || self.children().into_iter().any(|child| child.has(is_wanted))
    }

    /// Replaces variables everywhere: where they are given values, and where they are named.
    pub fn rename(&mut self, new_name: &dyn Fn(Variable) -> Variable) {
        let Parts { inputs, subqueries, exprs, variables } = self.parts();
        for expr in exprs {
            *expr = substituted(std::mem::take(expr), &|variable| Some(new_name(variable).expr()));
        }
        for variable in variables {
            *variable = new_name(*variable);
        }
        inputs.into_iter().chain(subqueries).for_each(|child| child.rename(new_name));
    }
}

impl Scalar {
    /// The variables that it reads, other than its subqueries' own.
    pub fn read(&self) -> VariableSet {
        if self.subqueries.is_empty() {
            return variables_in(&self.expr);
        }
        Logical::OneRow.filtered([self.clone()]).outer_variables()
    }
}
