//! The steps that leave it to chance which rows or values they give.

use super::volatility::{Volatility, volatility};
use super::{Query, keys, lineage};
use crate::relational::{Op, Rel, RelId, Role, Sort, Term, Varies};
use crate::sql::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// A ranking that keeps one of rows that nothing orders.
    Ranking(Span),
    Limit(Span),
    /// An aggregate or a window function whose value depends on an order that it is not given.
    Value(Span),
    /// `any_value` and its kin, which are meant for a value that all rows of a group share.
    Any(Span),
}

pub fn choices<'c>(query: &'c Query) -> impl Iterator<Item = Choice> + 'c {
    let plan = query.plan;
    plan.below(plan.root()).filter_map(move |(_, node)| match &node.rel {
        Rel::TopK { input, top } if !top.keeps_ties => {
            // Rows that agree in all that is stored are the same, whichever is kept.
            let are_copies = || {
                plan.output.rest.is_none()
                    && plan.output.named.iter().map(|named| named.term).all(keys::settled_by(query, &top.partition))
            };
            (is_unordered(query, *input, &top.partition, &top.order) && !are_copies())
                .then_some(Choice::Ranking(top.span))
        }
        // A number that only a run knows is often a switch between all rows and none.
        Rel::Limit { .. } if crate::jinja::has_hole(plan.text(node.span)) => None,
        Rel::Limit { input, order, .. } => is_unordered(query, *input, &[], order).then_some(Choice::Limit(node.span)),
        Rel::Aggregate { input, calls, .. } | Rel::Window { input, calls } => {
            let call =
                calls.iter().find(|call| depends_on_order(query, *input, **call) && lineage::is_used(query, **call))?;
            let is_pick = |call: &Term| plan.scalar(*call).is_some_and(|call| call.role() == Some(Role::Pick));
            let only_picks = calls.iter().all(|call| is_pick(call) || !depends_on_order(query, *input, *call));
            Some(if only_picks { Choice::Any(plan.span(*call)) } else { Choice::Value(plan.span(*call)) })
        }
        Rel::Scan { .. }
        | Rel::Values { .. }
        | Rel::Project { .. }
        | Rel::Filter { .. }
        | Rel::Join { .. }
        | Rel::Distinct { .. }
        | Rel::TopK { .. }
        | Rel::Expand { .. }
        | Rel::Union { .. }
        | Rel::Except { .. }
        | Rel::Opaque { .. } => None,
    })
}

/// Whether a partition can have several rows, and the order is the same for them all or is random.
fn is_unordered(query: &Query, input: RelId, partition: &[Term], order: &[Sort]) -> bool {
    let tells_apart = |sort: &Sort| {
        let is_subquery_of_nothing = matches!(query.plan.scalar(sort.term), Some(scalar) if matches!(scalar.op, Op::Subquery { column: Some(column), .. } if lineage::is_constant(query, column)));
        !lineage::is_constant(query, sort.term)
            && !is_subquery_of_nothing
            && !partition.iter().any(|term| query.plan.value(*term) == query.plan.value(sort.term))
            && (query.plan.scalar(sort.term).is_none() || volatility(query, sort.term) != Volatility::Random)
    };
    // The order may be in the part of a window that could not be read.
    let is_unread =
        partition.iter().any(|term| query.plan.scalar(*term).is_some_and(|scalar| matches!(scalar.op, Op::Opaque)));
    !is_unread && !order.iter().any(tells_apart) && !keys::keyed_at(query, input, partition).is_one()
}

fn depends_on_order(query: &Query, input: RelId, call: Term) -> bool {
    let Some((call, entry)) = query.plan.scalar(call).and_then(|call| Some((call, call.function()?.entry()?))) else {
        return false;
    };
    let is_ordered = || crate::source::has_word(&query.plan.text(call.span).to_ascii_lowercase(), "order");
    let lacks_order =
        entry.volatility == Varies::Order && !(entry.role == Some(Role::Pick) && call.args.len() > 1) && !is_ordered();
    match &call.op {
        Op::Window(_, over) => {
            (lacks_order && !over.is_own_row || entry.role == Some(Role::RowNumber))
                && is_unordered(query, input, &over.partition, &over.order)
                && query.plan.scans().next().is_some()
        }
        _ => lacks_order,
    }
}
