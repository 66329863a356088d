//! What one more column in a table would do to a query that reads it.

use crate::relational::{Op, Plan, Rel, RelId, Schema, Source, SourceId};

/// Whether stars carry a scan's new column to the end of the output. An error says how it would change the query.
pub fn passes_on(plan: &Plan, scan: RelId) -> Result<bool, &'static str> {
    let Rel::Scan { source, .. } = *plan.rel(scan) else { return Ok(false) };
    let has_it = |columns: &Schema| columns.rest.is_some_and(|rest| comes_from(plan, rest, source));
    if plan.scalars().any(|(_, scalar)| matches!(&scalar.op, Op::Row(columns) if has_it(columns))) {
        return Err("as one value");
    }
    let (mut child, mut is_last) = (scan, true);
    for node in plan.above(scan) {
        match plan.rel(node) {
            _ if plan.node(node).subqueries.contains(&child) => return Ok(false),
            Rel::Project { columns, starred, .. } => {
                if !starred.iter().any(|rest| comes_from(plan, *rest, source)) {
                    return Ok(false);
                }
                if starred.len() > 1 {
                    return Err("beside another table's");
                }
                if plan
                    .below(node)
                    .skip(1)
                    .take_while(|(_, below)| !matches!(below.rel, Rel::Project { .. }))
                    .any(|(_, below)| matches!(below.rel, Rel::Aggregate { .. }))
                {
                    return Err("by position");
                }
                is_last &= columns.ends_in_rest;
            }
            Rel::Union { by_name: false, .. } | Rel::Except { .. } => return Err("in a UNION"),
            Rel::Union { by_name: true, .. } => is_last = false,
            Rel::Distinct { .. } => return Err("under DISTINCT"),
            Rel::Opaque { .. } => return Err("in a step that takes all of them"),
            Rel::Scan { .. }
            | Rel::Values { .. }
            | Rel::Filter { .. }
            | Rel::Join { .. }
            | Rel::Aggregate { .. }
            | Rel::Window { .. }
            | Rel::TopK { .. }
            | Rel::Expand { .. }
            | Rel::Limit { .. } => {}
        }
        child = node;
    }
    match (has_it(&plan.output), is_last) {
        (false, _) => Err("by position"),
        (true, false) => Err("before other columns, which would move"),
        (true, true) => Ok(true),
    }
}

fn comes_from(plan: &Plan, rest: SourceId, wanted: SourceId) -> bool {
    let through = |columns: &Schema| columns.rest.is_some_and(|rest| comes_from(plan, rest, wanted));
    rest == wanted
        || match plan.source(rest) {
            Source::Padded(_, columns) => through(columns),
            Source::Several(all) => all.iter().any(|columns| through(columns)),
            Source::Union(union) => {
                matches!(plan.rel(*union), Rel::Union { branches, .. } if branches.iter().any(|(_, columns)| through(columns)))
            }
            Source::Table(..) | Source::Elements(_) | Source::Unknown(_) => false,
        }
}
