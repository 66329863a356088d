//! Tables that have more than their input: one that forbids a full refresh, or whose input forgets its older rows.
//!
//! Reading rows again must not put today's joined values in their place, nor what is left of a period.

use super::Upstream;
use super::conditions;
use super::filters::{self, Filter, Setting};
use super::modes::{self, Condition};
use crate::model::Relation;
use crate::project::{Lookback, yaml};
use crate::properties::bounds::{self, Base};
use crate::properties::volatility::volatility;
use crate::properties::{Evidence, Fact, Query, lineage};
use crate::relational::{Op, Rel, Term};
use crate::sql::{Name, Span};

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
    let rolls = |term: Term| {
        bounds::bound(query, term).is_some_and(|bound| matches!(bound.base, Base::Rolling) && bound.looks_back())
    };
    let conditions =
        plan.nodes().filter(|(_, node)| !node.is_bookkeeping).flat_map(|(node, _)| modes::conditions_of(plan, node));
    let judge = |condition: Condition| {
        let is_upper = bounds::upper_bound(query, condition.term).is_some();
        let parts = lineage::sources(query, [condition.term]);
        let moves = |part: &Term| {
            plan.scalar(*part).is_some_and(|scalar| may_move(&scalar.op))
                && lineage::is_constant(query, *part)
                && volatility(query, *part).changes()
        };
        let is_cutoff = !is_upper
            && !judged.contains(&condition.span)
            && (parts.iter().any(moves) || parts.iter().copied().any(rolls));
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

/// What a wider window would do to the table's history.
pub(super) fn objection(setting: &Setting, filters: &[Filter], replaces_groups: bool) -> Option<Fact> {
    let Setting { subject, query, upstream, conditions, .. } = setting;
    let unit = filters.iter().map(|filter| filter.groups.unit).max()?;
    let reach = subject.settings.window(Lookback::DEFAULT).seconds() + unit.seconds();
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
    let is_only_record = yaml::boolean(subject.config.get("full_refresh")) == Some(false);
    let evidence = match near().next() {
        _ if is_only_record => Evidence::KeepsHistory("`full_refresh` is false".to_owned()),
        Some((cutoff, _)) => cutoff.evidence(Evidence::KeepsHistory(format!("`{}` forgets older rows", cutoff.text))),
        None => return None,
    };
    (has_joined_values(query, upstream) || is_only_record && reads_entities).then(|| Fact::unknown(evidence))
}
