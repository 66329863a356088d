//! How the incremental run's query differs from the full refresh's.

use super::ByMode;
use crate::properties::volatility::{Volatility, volatility};
use crate::properties::{Query, lineage};
use crate::relational::{Clause, Literal, Op, Plan, RelId, ScopeId, Term, Value};
use crate::sql::{Operator, Span};
use rustc_hash::FxHashMap;

/// One conjunct of a filter or a join.
#[derive(Clone, Copy, Debug)]
pub(super) struct Condition {
    pub node: RelId,
    pub clause: Clause,
    pub scope: ScopeId,
    pub term: Term,
    pub span: Span,
}

#[derive(Default)]
pub(super) struct Differences {
    pub only_incremental: Vec<Condition>,
    pub only_full: Vec<Condition>,
    /// The first difference of any other kind, in the incremental run.
    pub other: Option<Span>,
}

/// Those of one node.
pub(super) fn conditions_of(plan: &Plan, node: RelId) -> impl Iterator<Item = Condition> {
    plan.rel(node).conditions().into_iter().flat_map(move |(terms, clause, scope)| {
        terms.iter().map(move |term| Condition { node, clause, scope, term: *term, span: plan.span(*term) })
    })
}

/// Those on the rows that reach `top`.
pub(super) fn conditions_below(plan: &Plan, top: RelId) -> impl Iterator<Item = Condition> {
    let nodes = plan.below(top).filter(|(_, node)| !node.is_bookkeeping);
    nodes.flat_map(|(node, _)| conditions_of(plan, node)).filter(|condition| !is_true(plan, condition.term))
}

fn is_true(plan: &Plan, condition: Term) -> bool {
    plan.written(condition).is_some_and(|scalar| match (&scalar.op, &scalar.args[..]) {
        (Op::Literal(Literal::Boolean | Literal::Number), _) => {
            matches!(&*plan.text(scalar.span).to_ascii_lowercase(), "true" | "1")
        }
        (Op::Binary(Operator::Equal), [left, right]) => {
            plan.literal(*left).is_some() && plan.value(*left) == plan.value(*right)
        }
        (Op::Or, parts) => parts.iter().any(|part| is_true(plan, *part)),
        (Op::And, parts) => parts.iter().all(|part| is_true(plan, *part)),
        _ => false,
    })
}

/// The roots of the subqueries in a condition.
pub(super) fn subqueries(plan: &Plan, condition: Term) -> Vec<RelId> {
    let mut roots = Vec::new();
    plan.has_part(condition, &mut |_, part| {
        roots.extend(if let Op::Subquery { root, .. } = part.op { Some(root) } else { None });
        false
    });
    roots
}

/// A fingerprint that leaves out the conditions in subqueries.
fn outline(plan: &Plan, term: Term) -> Value {
    match plan.written(term) {
        Some(scalar) if let Op::Subquery { root, column, .. } = scalar.op => {
            plan.node(root).shape.and(column.map(|column| plan.value(column)))
        }
        Some(scalar) if !subqueries(plan, term).is_empty() => {
            let operator = if let Op::Binary(operator) = scalar.op { operator as u8 } else { u8::MAX };
            scalar
                .args
                .iter()
                .fold(Value::default().and((std::mem::discriminant(&scalar.op), operator)), |value, arg| {
                    value.and(outline(plan, *arg))
                })
        }
        _ => plan.value(term),
    }
}

pub(super) fn differences(queries: &ByMode<Query>) -> Differences {
    let (full, incremental) = (queries.full.plan, queries.incremental.plan);
    let mut found = Differences::default();
    if std::ptr::eq(full, incremental) {
        return found;
    }
    compare(full, full.root(), incremental, incremental.root(), &mut found);
    found.other = found.other.or_else(|| other_shape(full, incremental)).or_else(|| other_column(queries));
    found
}

fn compare(full: &Plan, ours: RelId, incremental: &Plan, theirs: RelId, found: &mut Differences) {
    let key = |plan: &Plan, condition: &Condition| {
        let is_outer = matches!(plan.rel(condition.node), crate::relational::Rel::Join { kind, .. } if kind.pads_left() || kind.pads_right());
        plan.node(condition.node).shape.and((is_outer, outline(plan, condition.term)))
    };
    let mut unmatched = FxHashMap::<Value, Vec<Condition>>::default();
    conditions_below(full, ours)
        .for_each(|condition| unmatched.entry(key(full, &condition)).or_default().push(condition));
    for condition in conditions_below(incremental, theirs) {
        match unmatched
            .get_mut(&key(incremental, &condition))
            .filter(|twins| !twins.is_empty())
            .map(|twins| twins.remove(0))
        {
            Some(twin) if full.value(twin.term) == incremental.value(condition.term) => {}
            Some(twin) => {
                for (ours, theirs) in
                    subqueries(full, twin.term).into_iter().zip(subqueries(incremental, condition.term))
                {
                    compare(full, ours, incremental, theirs, found);
                }
            }
            None => found.only_incremental.push(condition),
        }
    }
    found.only_full.extend(unmatched.into_values().flatten());
    found.only_full.sort_by_key(|condition| condition.span);
}

/// The lowest node that the full refresh lacks.
fn other_shape(full: &Plan, incremental: &Plan) -> Option<Span> {
    if full.node(full.root()).shape == incremental.node(incremental.root()).shape {
        return None;
    }
    let shapes: rustc_hash::FxHashSet<Value> = full.nodes().map(|(_, node)| node.shape).collect();
    let nodes =
        incremental.below(incremental.root()).filter(|(_, node)| !node.is_bookkeeping && !shapes.contains(&node.shape));
    Some(nodes.last().map_or(incremental.node(incremental.root()).span, |(_, node)| node.span))
}

fn other_column(queries: &ByMode<Query>) -> Option<Span> {
    let ByMode { full, incremental } = queries;
    let (ours, theirs) = (&full.plan.output, &incremental.plan.output);
    let whole = incremental.plan.node(incremental.plan.root()).span;
    if ours.named.len() != theirs.named.len() || ours.rest.is_some() != theirs.rest.is_some() {
        return Some(whole);
    }
    let differs = |(a, b): &(&crate::relational::Named, &crate::relational::Named)| {
        a.name != b.name
            || full.plan.value(a.term) != incremental.plan.value(b.term)
                && !(is_run_constant(full, a.term) && is_run_constant(incremental, b.term))
    };
    let (_, column) = ours.named.iter().zip(&theirs.named).find(differs)?;
    Some(incremental.plan.scalar(column.term).map_or(whole, |scalar| scalar.span))
}

/// A value that is the same for all rows of a run and differs between runs, such as the time of the first load.
pub(super) fn is_run_constant(query: &Query, term: Term) -> bool {
    let is_of_row = query.plan.scalar(term).is_none() || !query.plan.references(query.plan.bare(term)).is_empty();
    !is_of_row && volatility(query, term) == Volatility::Stamp
        || lineage::is_constant(query, term) && volatility(query, term) == Volatility::Stamp
}
