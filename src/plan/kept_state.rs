//! What an operator keeps, in words, for `explain`.

use super::{Aggregate, Call, Function, Join, LEFT, Method, Node, Op, OverMode, Plan, RIGHT};

/// `None` for a node that keeps nothing, or whose own line says what it keeps.
pub fn describe_state(plan: &Plan, node: &Node) -> Option<String> {
    let names = |input: usize, columns: &[usize]| {
        let input = &plan.nodes[node.inputs[input]];
        let names = columns.iter().map(|&column| input.columns[input.kept[column]].name.as_str());
        format!("({})", Vec::from_iter(names).join(", "))
    };
    Some(match &node.op {
        Op::Aggregate(aggregate) => of_aggregate(aggregate, "group"),
        Op::Session(aggregate, _) => of_aggregate(aggregate, "session"),
        Op::Join(join) if let Some(table) = &join.shared => {
            let name = &plan.relations[plan.nodes[table.node].owner].name;
            format!("{} of each left row, and reads the store of {name}", names(LEFT, &join.sides[LEFT].row))
        }
        Op::Join(join) => of_join(join, [LEFT, RIGHT].map(|side| names(side, &join.sides[side].row))),
        Op::TopN(top) if top.append_only => format!("{} of the top rows", names(0, &top.row)),
        Op::TopN(top) => format!("{} of every row", names(0, &top.row)),
        Op::Over(over) => match over.mode {
            OverMode::Revised { .. } => format!("{} of every row, with its results", names(0, &over.row)),
            OverMode::Final { .. } => format!("{} of the rows that a later frame can reach", names(0, &over.row)),
        },
        Op::First(_) => "each key".to_owned(),
        Op::Delay(delay) => format!("{} of each row that is not due yet", names(0, &delay.row)),
        Op::Source
        | Op::TrackEventTime(_)
        | Op::Latest(_)
        | Op::Journal(_)
        | Op::Window(_)
        | Op::Compute(_)
        | Op::Filter(_)
        | Op::Unnest(_)
        | Op::Union(_)
        | Op::Materialize { .. }
        | Op::Publish(_)
        | Op::Notify(_)
        | Op::Scan(_)
        | Op::Prune(_)
        | Op::Compare(_)
        | Op::Index(_) => return None,
    })
}

fn of_aggregate(aggregate: &Aggregate, unit: &str) -> String {
    let keeps_values = |call: &&Call| match call.function {
        Function::Min | Function::Max | Function::First | Function::Last => !aggregate.append_only,
        function => call.distinct || !function.is_summed(),
    };
    let names = Vec::from_iter(aggregate.calls.iter().filter(keeps_values).map(|call| call.result.name.as_str()));
    if names.is_empty() {
        format!("an entry for each {unit}")
    } else {
        format!("an entry for each {unit}, and one for each value of {}", names.join(", "))
    }
}

fn of_join(join: &Join, [left, right]: [String; 2]) -> String {
    match join.method {
        Method::Symmetric { .. } => format!("{left} of each left row, and {right} of each right row"),
        Method::Lookup => format!("{right} of each row of the table"),
        Method::AsOf { .. } => format!("{left} of each event, and {right} of each version"),
    }
}
