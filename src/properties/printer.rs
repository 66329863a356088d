//! A plan as text, with the properties of its output columns and a key among them.

use super::volatility::{Volatility, volatility};
use super::{Query, Status, keys, lineage, nullability, types};
use crate::jinja::readable;
use crate::relational::{Rel, RelId, Sort, Term};
use crate::sql::Name;
use std::fmt::Write;

/// One operator a line, each above its inputs.
pub fn print(query: &Query) -> String {
    let mut out = String::new();
    print_node(query, query.plan.root(), 0, &mut out);
    for named in &query.plan.output.named {
        _ = writeln!(out, "{}: {}", readable(&named.name), describe(query, named.term));
    }
    out.extend(query.plan.output.rest.map(|_| "*: columns that are not known\n"));
    match key(query).as_deref() {
        None => out.push_str("No key is known.\n"),
        Some([]) => out.push_str("It has one row at most.\n"),
        Some(names) => {
            let names: Vec<&str> = names.iter().map(|name| &**name).collect();
            _ = writeln!(out, "It has one row for each [{}].", readable(&names.join(", ")));
        }
    }
    out
}

/// Output columns that no two rows share, and of which none can be left out.
fn key(query: &Query) -> Option<Vec<Name>> {
    let plan = query.plan;
    // A star hides its columns' names, but a ranking may give those that matter.
    let ranked = plan.below(plan.root()).flat_map(|(_, node)| match &node.rel {
        Rel::TopK { top, .. } => &top.partition[..],
        _ => &[],
    });
    let starred = ranked.filter_map(|term| lineage::name(query, *term)).filter(|name| plan.output.get(*name).is_none());
    let names = starred.chain(plan.output.named.iter().map(|named| named.name));
    let mut key: Vec<(Name, Term)> = names.filter_map(|name| Some((name, query.column(name)?))).collect();
    let is_key = |key: &[(Name, Term)]| keys::keyed(query, &Vec::from_iter(key.iter().map(|(_, term)| *term))).is_one();
    if !is_key(&key) {
        return None;
    }
    for place in (0..key.len()).rev() {
        let column = key.remove(place);
        if !is_key(&key) {
            key.insert(place, column);
        }
    }
    Some(key.into_iter().map(|(name, _)| name).collect())
}

/// As it is written, whole, and on one line.
fn text(query: &Query, term: Term) -> String {
    match term {
        Term::Scalar(_) => {
            readable(query.plan.text(query.plan.span(term))).split_whitespace().collect::<Vec<_>>().join(" ")
        }
        Term::Column(_, name) => readable(&name).to_string(),
    }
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
    let list = |terms: &[Term]| terms.iter().map(|term| text(query, *term)).collect::<Vec<_>>().join(", ");
    let order = |sorts: &[Sort]| {
        sorts
            .iter()
            .map(|sort| format!("{}{}", text(query, sort.term), if sort.is_descending { " desc" } else { "" }))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let line = match &node.rel {
        Rel::Scan { relation, .. } => format!("Scan {relation}"),
        Rel::Values { .. } => "Values".to_owned(),
        Rel::Project { columns, .. } => {
            let names = columns.rest.map(|_| "*").into_iter().chain(columns.named.iter().map(|named| &*named.name));
            format!("Project {}", readable(&names.collect::<Vec<_>>().join(", ")))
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
            let nulls = top.or_null.map(|term| format!(", or NULL in {}", text(query, term))).unwrap_or_default();
            format!("TopK {places}{ties} of [{}] by [{}]{nulls}", list(&top.partition), order(&top.order))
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
