//! A plan as text, with the properties of its output columns.

use super::volatility::{Volatility, volatility};
use super::{Query, Status, nullability, types};
use crate::relational::{Rel, RelId, Sort, Term};
use std::fmt::Write;

/// One operator a line, each above its inputs.
pub fn print(query: &Query) -> String {
    let mut out = String::new();
    print_node(query, query.plan.root(), 0, &mut out);
    for named in &query.plan.output.named {
        _ = writeln!(out, "{}: {}", crate::jinja::shorten(&named.name), describe(query, named.term));
    }
    out.extend(query.plan.output.rest.map(|_| "*: columns that are not known\n"));
    out
}

fn describe(query: &Query, term: Term) -> String {
    let kind = types::type_of(query, term).map_or("type unknown", |typed| typed.kind.described());
    let nulls = match nullability::never_null(query, term).status {
        Status::Proved | Status::Assumed => "never NULL",
        Status::Unknown => "may be NULL",
        Status::Contradicted => "made to be NULL at times",
    };
    let changes = match volatility(query, term) {
        Volatility::Steady => "steady".to_owned(),
        Volatility::Stamp => "changes with the run".to_owned(),
        Volatility::Random => "random".to_owned(),
        Volatility::Unknown(what) => format!("depends on `{what}`"),
    };
    format!("{kind}, {nulls}, {changes}")
}

fn print_node(query: &Query, id: RelId, depth: usize, out: &mut String) {
    let (plan, node) = (query.plan, query.plan.node(id));
    let list = |terms: &[Term]| terms.iter().map(|term| plan.quote_term(*term)).collect::<Vec<_>>().join(", ");
    let order = |sorts: &[Sort]| {
        sorts
            .iter()
            .map(|sort| format!("{}{}", plan.quote_term(sort.term), if sort.is_descending { " desc" } else { "" }))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let line = match &node.rel {
        Rel::Scan { relation, .. } => format!("Scan {relation}"),
        Rel::Values { .. } => "Values".to_owned(),
        Rel::Project { columns, .. } => {
            let names = columns.rest.map(|_| "*").into_iter().chain(columns.named.iter().map(|named| &*named.name));
            format!("Project {}", crate::jinja::shorten(&names.collect::<Vec<_>>().join(", ")))
        }
        Rel::Filter { conditions, .. } => format!("Filter {}", list(conditions)),
        Rel::Join { kind, on, .. } => format!("Join {} on [{}]", format!("{kind:?}").to_lowercase(), list(on)),
        Rel::Aggregate { groups, calls, .. } => format!("Aggregate by [{}] {}", list(groups), list(calls)),
        Rel::Distinct { .. } => "Distinct".to_owned(),
        Rel::Window { input, calls } if calls.is_empty() => return print_node(query, *input, depth, out),
        Rel::Window { calls, .. } => format!("Window {}", list(calls)),
        Rel::TopK { top, .. } => {
            let (places, ties) =
                (if top.is_first { "first" } else { "several" }, if top.keeps_ties { " with ties" } else { "" });
            format!("TopK {places}{ties} of [{}] by [{}]", list(&top.partition), order(&top.order))
        }
        Rel::Expand { call, .. } => format!("Expand {}", list(&[*call])),
        Rel::Union { .. } => "Union".to_owned(),
        Rel::Except { .. } => "Except".to_owned(),
        Rel::Limit { order: sorts, .. } => format!("Limit by [{}]", order(sorts)),
        Rel::Opaque { .. } => format!("Opaque {}", plan.quote(node.span)),
    };
    _ = writeln!(out, "{:indent$}{}", "", line.trim_end(), indent = 2 * depth);
    node.rel.inputs().for_each(|input| print_node(query, input, depth + 1, out));
    for subquery in &node.subqueries {
        _ = writeln!(out, "{:indent$}Subquery", "", indent = 2 * depth + 2);
        print_node(query, *subquery, depth + 2, out);
    }
}
