//! Rows that change, or go, without passing the filter again.
//!
//! The filter reads a row again only if the row's own time is new. A step before it that looks across rows can change
//! an old row because another one arrived, as `lead` or a total by account does.

use super::conditions::Sorted;
use super::filters::{Filter, Setting};
use crate::properties::lineage::{self, Origin};
use crate::properties::{Evidence, Fact, Query, keys};
use crate::relational::{Op, Rel, RelId, Role, Scalar, Term, Unit};
use crate::source::has_word;
use crate::sql::Span;

pub(super) fn unseen(setting: &Setting, filters: &[Filter]) -> Option<Fact> {
    let plan = setting.query.plan;
    let plain = || setting.conditions.iter().filter(|sorted| sorted.is_filter() && sorted.has_maximum());
    // Where one of several values lets a row through, any of them may show the change.
    let step = plain().find_map(|sorted| revising_step(setting, sorted, true).filter(|_| sorted.tests.len() == 1));
    step.map(|span| Fact::unknown(Evidence::RevisesOldRows(plan.quote(span))).at(span))
        .or_else(|| filters.iter().find_map(short_of_a_period))
        .or_else(|| plain().find_map(|sorted| on_unknown_period(setting.query, sorted)))
        .or_else(|| plain().next().and_then(|_| total_in_key(setting)))
}

fn is_total(query: &Query, term: Term) -> bool {
    query
        .plan
        .scalar(term)
        .is_some_and(|call| matches!(call.op, Op::Aggregate(_)) && !matches!(call.role(), Some(Role::Max | Role::Pick)))
}

/// A late row gives its group another key, so the group's new row does not replace the old one.
fn total_in_key(Setting { query, terms, .. }: &Setting) -> Option<Fact> {
    let totals = lineage::sources(query, terms.iter().copied()).into_iter().filter(|term| is_total(query, *term));
    let span = totals.map(|term| query.plan.span(term)).min()?;
    Some(Fact::unknown(Evidence::TotalInKey(query.plan.quote(span))).at(span))
}

/// A ranking, a total or a LIMIT before the filter, by which a late row takes the place of one with another key.
pub(super) fn displacement(setting: &Setting) -> Option<Fact> {
    let mut filters = setting.conditions.iter().filter(|sorted| sorted.is_filter());
    let span = filters.find_map(|sorted| revising_step(setting, sorted, false))?;
    Some(Fact::unknown(Evidence::RevisesOldRows(setting.query.plan.quote(span))).at(span))
}

/// A lookback of days reaches an unknown part of a bucket such as `time_bucket(interval '5 days', ts)`.
fn on_unknown_period(query: &Query, sorted: &Sorted) -> Option<Fact> {
    let [test] = &sorted.tests[..] else { return None };
    let is_period = |part: &Scalar| {
        matches!(part.op, Op::Truncate { unit, .. } if unit > Unit::Day)
            || matches!(part.op, Op::Call(function) if function.role() == Some(Role::Truncate) || &*function.name == "last_day")
    };
    // A period that is understood is the origin's unit, and no part of its term.
    let origins = lineage::origins(query, test.subject);
    let is_long = |origins: &[Origin]| origins.iter().any(|origin| origin.unit > Unit::Day);
    let times = lineage::through_maxima(query, origins.clone());
    let is_odd = is_long(&times) && !is_long(&origins)
        || times.iter().any(|origin| query.plan.has_part(origin.term, &mut |_, part| is_period(part)));
    (is_odd && test.bound.seconds_back().is_some_and(|back| back > 0))
        .then(|| Fact::unknown(Evidence::ShortOfPeriod("period")).at(test.span))
}

/// `date_trunc('month', ts) >= max(ts) - 3 days` lets no row of the month through from its fifth day on. Nor does
/// a lookback from the end of a month.
fn short_of_a_period(filter: &Filter) -> Option<Fact> {
    let [test] = &filter.comparisons[..] else { return None };
    if test.stores_future && !test.stores_subject {
        return Some(Fact::unknown(Evidence::StoresFuture).at(test.span));
    }
    let is_aligned = !test.is_strict && test.bound.alignment(test.base_unit).covers(test.unit);
    let is_short = test.bound.seconds_back().is_some_and(|back| back > 0 && back <= test.unit.seconds());
    (test.unit > Unit::Day && test.bound.max().is_some() && is_short && !is_aligned)
        .then(|| Fact::unknown(Evidence::ShortOfPeriod(test.unit.name())).at(test.span))
}

fn revising_step(setting: &Setting, sorted: &Sorted, with_windows: bool) -> Option<Span> {
    let (query, plan, subject) = (setting.query, setting.query.plan, sorted.tests[0].subject);
    let times = lineage::through_maxima(query, lineage::origins(query, subject));
    let mut scans: Vec<RelId> = lineage::sources(query, [subject])
        .into_iter()
        .filter_map(|term| Some(lineage::input(query, term)?.0))
        .collect();
    scans.sort_unstable();
    scans.dedup();
    let is_before = |node: &RelId| plan.is_within(*node, sorted.condition.node);
    scans.into_iter().flat_map(|scan| plan.above(scan).take_while(is_before)).find_map(|node| match plan.rel(node) {
        Rel::Window { calls, .. } if with_windows => {
            let used =
                calls.iter().filter(|call| lineage::is_used(query, **call)).filter_map(|call| plan.scalar(*call));
            let is_ranking = |call: &Scalar| {
                plan.nodes().any(|(_, node)| matches!(&node.rel, Rel::TopK { top, .. } if top.span == call.span))
            };
            used.filter(|call| !is_ranking(call)).find(|call| !stays_put(query, call, &times)).map(|call| call.span)
        }
        // A new first row must take the place of the old one, and so have its key.
        Rel::TopK { top, .. } => {
            let replaces = setting.terms.iter().copied().all(keys::settled_by(query, &top.partition));
            // A guard that keeps the loaded row unless it is older shuts out a late row that comes first.
            let is_shut_out = setting.conditions.iter().any(|other| other.not_loaded.is_some())
                && top.order.first().is_some_and(|sort| !sort.is_descending && plan.scalar(sort.term).is_none());
            (!replaces || !top.is_first || is_shut_out).then_some(top.span)
        }
        Rel::Aggregate { groups, calls, .. } if !calls.is_empty() => {
            let in_key = lineage::sources(query, setting.terms.iter().copied());
            let moves = |terms: &[Term]| {
                lineage::sources(query, terms.iter().copied()).into_iter().any(|term| is_total(query, term))
            };
            (moves(groups) || moves(&[subject]) || calls.iter().any(|call| in_key.contains(call)))
                .then(|| plan.span(calls[0]))
        }
        Rel::Limit { .. } => Some(plan.node(node).span),
        _ => None,
    })
}

/// Whether a new row changes a window function only for rows of its own day, or for later ones.
fn stays_put(query: &Query, call: &Scalar, times: &[Origin]) -> bool {
    let Op::Window(function, over) = &call.op else { return false };
    let unit_of = |term: Term| lineage::carries(&lineage::origins(query, term), times);
    let sees_later = matches!(&*function.name, "lead" | "leadinframe" | "ntile" | "percent_rank" | "cume_dist")
        || has_word(&query.plan.text(call.span).to_ascii_lowercase(), "following");
    over.is_own_row
        || over.partition.iter().filter_map(|term| unit_of(*term)).any(|unit| unit <= Unit::Day)
        || !sees_later && over.order.first().is_some_and(|sort| !sort.is_descending && unit_of(sort.term).is_some())
}
