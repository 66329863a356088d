//! Tables that have more than their input: one that forbids a full refresh, or whose input forgets its older rows.
//!
//! Reading rows again must not put today's joined values in their place, nor what is left of a period.

use super::conditions;
use super::filters::{self, Filter, Setting};
use super::modes::{self, Condition};
use super::{Upstream, names};
use crate::model::Relation;
use crate::project::{Lookback, yaml};
use crate::properties::bounds::{self, Base};
use crate::properties::volatility::{Volatility, volatility};
use crate::properties::{Evidence, Fact, Query, lineage};
use crate::relational::{Op, Rel, Term};
use crate::sql::{Name, Operator, Span};
use rustc_hash::FxHashSet;

/// How far the table's maximum may lie behind the clock, as after an outage.
const MOST_IDLE_SECONDS: i64 = 14 * 86_400;

/// A condition that loses rows as time passes.
#[derive(Clone, Debug)]
pub(super) struct Cutoff {
    text: String,
    model: Option<Name>,
    /// How long it keeps a row, where that is known.
    pub seconds_back: Option<i64>,
}

impl Cutoff {
    /// One that keeps rows for a time that is not known.
    pub fn of(text: String) -> Self {
        Self { text, model: None, seconds_back: None }
    }

    pub fn upstream(self, model: Name) -> Self {
        Self { model: self.model.or(Some(model)), ..self }
    }

    fn evidence(&self, evidence: Evidence) -> Evidence {
        self.model.into_iter().fold(evidence, Evidence::upstream)
    }
}

/// Every condition on the clock or on another table's latest time, but for upper bounds and those at `judged`.
pub(super) fn cutoffs(query: &Query, judged: &[Span]) -> Vec<(Cutoff, Condition)> {
    let plan = query.plan;
    let may_move = |op: &Op| matches!(op, Op::Clock(_) | Op::Aggregate(_) | Op::Window(..) | Op::Call(_));
    let rolls = |term: Term| bounds::bound(query, term).is_some_and(|bound| matches!(bound.base, Base::Rolling));
    let conditions =
        plan.nodes().filter(|(_, node)| !node.is_bookkeeping).flat_map(|(node, _)| modes::conditions_of(plan, node));
    let judge = |condition: Condition| {
        let is_upper = bounds::upper_bound(query, condition.term).is_some();
        let parts = lineage::sources(query, [condition.term]);
        let is_join = matches!(plan.rel(condition.node), Rel::Join { .. });
        let moves = |part: &Term| {
            plan.scalar(*part).is_some_and(|scalar| may_move(&scalar.op))
                && lineage::is_constant(query, *part)
                && volatility(query, *part).changes()
        };
        // A flag such as `is_recent`, which an upstream model makes from the clock.
        let moves_upstream = |part: &Term| {
            lineage::input(query, *part).is_some() && volatility(query, *part) == Volatility::Stamp && !is_join
        };
        let is_cutoff = !is_upper
            && !judged.contains(&condition.span)
            && (parts.iter().any(moves) || parts.iter().any(moves_upstream) || parts.iter().copied().any(rolls));
        let seconds_back = || bounds::lower_bound(query, condition.term)?.bound.seconds_back();
        is_cutoff.then(|| {
            (Cutoff { text: plan.quote(condition.span), model: None, seconds_back: seconds_back() }, condition)
        })
    };
    conditions.filter_map(judge).collect()
}

/// Whether rows get values from a second table, here or in a model upstream that is made anew.
pub(super) fn has_joined_values(query: &Query, upstream: &Upstream) -> bool {
    let plan = query.plan;
    let joins = plan.nodes().any(|(_, node)| match &node.rel {
        Rel::Join { left, right, .. } => [left, right].iter().all(|side| !plan.node(**side).is_bookkeeping),
        Rel::Project { .. } => node.subqueries.iter().any(|root| !plan.node(*root).is_bookkeeping),
        _ => false,
    });
    joins || plan.scans().any(|(_, table)| *table != Relation::This && upstream.has_joined_values(table))
}

/// A filter on a calendar that no equality joins to the table with the values. Each day then gets them as they are in its run.
fn copies_todays_state(Setting { query, conditions, .. }: &Setting) -> Option<Span> {
    let plan = query.plan;
    let has_join = plan.below(plan.root()).any(|(_, node)| matches!(&node.rel, Rel::Join { left, right, .. } if [left, right].iter().all(|side| !plan.node(**side).is_bookkeeping)));
    let tables = |terms: Vec<Term>| -> FxHashSet<_> {
        let parts = lineage::sources(query, terms).into_iter();
        parts.filter_map(|part| if let Term::Column(source, _) = part { Some(source) } else { None }).collect()
    };
    let is_calendar = |subject: Term| {
        let own = tables(vec![subject]);
        let ties_it = |condition: Condition| {
            plan.written(condition.term).is_some_and(|equal| {
                let sides = || equal.args.iter().map(|side| tables(vec![*side]));
                matches!(equal.op, Op::Binary(Operator::Equal | Operator::NotDistinct))
                    && sides().any(|side| !side.is_disjoint(&own))
                    && sides().any(|side| !side.is_subset(&own))
            })
        };
        let stored = lineage::sources(query, plan.output.named.iter().map(|named| named.term));
        let mut columns =
            stored.into_iter().filter(|part| matches!(part, Term::Column(source, _) if own.contains(source)));
        let gives_only_time = columns.all(|column| {
            lineage::name(query, column).is_none_or(|name| names::is_period(&name))
                || lineage::sources(query, [subject]).contains(&column)
        });
        plan.output.rest.is_none_or(|rest| !own.contains(&rest))
            && gives_only_time
            && !modes::conditions_below(plan, plan.root()).any(ties_it)
    };
    let tests = conditions.iter().filter(|sorted| has_join && sorted.is_filter()).flat_map(|sorted| &sorted.tests);
    tests.into_iter().find(|test| is_calendar(test.subject)).map(|test| plan.span(test.subject))
}

/// What a wider window would do to the table's history.
pub(super) fn objection(setting: &Setting, filters: &[Filter], replaces_groups: bool) -> Option<Fact> {
    let Setting { subject, query, upstream, conditions, .. } = setting;
    let unit = filters.iter().map(|filter| filter.groups.unit).max()?;
    let written = filters.iter().flat_map(|filter| &filter.comparisons).filter_map(|test| test.bound.seconds_back());
    let reach = written.fold(subject.settings.window(Lookback::DEFAULT).seconds(), i64::max) + unit.seconds();
    let reads_entities = filters.iter().any(|filter| filter.groups.entity.is_some() || filter.groups.picks_entities);
    let combines_rows = replaces_groups || filters.iter().any(|filter| filter.groups.combines_rows);
    let judged: Vec<Span> = conditions.iter().map(|sorted| sorted.condition.span).collect();
    let own = cutoffs(query, &judged).into_iter().map(|(cutoff, condition)| (cutoff, Some(condition)));
    let all: Vec<_> =
        own.chain(query.plan.scans().filter_map(|(_, table)| Some((upstream.cutoff(table)?, None)))).collect();
    let is_near = |cutoff: &Cutoff| {
        reads_entities || cutoff.seconds_back.is_none_or(|back| back <= reach + unit.seconds() + MOST_IDLE_SECONDS)
    };
    let near = || all.iter().filter(|(cutoff, _)| is_near(cutoff));
    // An upstream model may have made the groups.
    let cuts_groups = |(_, condition): &&(Cutoff, Option<Condition>)| match condition {
        Some(condition) => {
            // Where its bound cannot be read, nothing shows that it falls between two periods.
            let sorted = conditions::sort(query, *condition, true);
            combines_rows && (sorted.tests.is_empty() || filters::second_filter(setting, &sorted).is_some())
        }
        None => combines_rows || query.plan.scans().any(|(_, table)| upstream.is_aggregated(table)),
    };
    if let Some((cutoff, condition)) = near().find(cuts_groups) {
        let fact =
            if cutoff.seconds_back.is_some_and(|back| back <= reach) { Fact::contradicted } else { Fact::unknown };
        return Some(
            fact(cutoff.evidence(Evidence::Cutoff(cutoff.text.clone()))).at(condition.map(|condition| condition.span)),
        );
    }
    if let Some(span) = copies_todays_state(setting) {
        return Some(Fact::unknown(Evidence::StateOfTheDay(query.plan.quote(span))).at(span));
    }
    let subjects = || {
        conditions.iter().flat_map(|sorted| &sorted.tests).flat_map(|test| lineage::deep_origins(query, test.subject))
    };
    let rows_move = combines_rows
        && subjects()
            .filter_map(|origin| lineage::name(query, origin.term))
            .any(|name| names::is_update_time(&name, &[]));
    let is_only_record = yaml::boolean(subject.config.get("full_refresh")) == Some(false);
    let evidence = match near().next() {
        _ if is_only_record => Evidence::KeepsHistory("`full_refresh` is false".to_owned()),
        Some((cutoff, _)) => cutoff.evidence(Evidence::KeepsHistory(format!("`{}` forgets older rows", cutoff.text))),
        None => return None,
    };
    (has_joined_values(query, upstream) || is_only_record && (reads_entities || rows_move))
        .then(|| Fact::unknown(evidence))
}
