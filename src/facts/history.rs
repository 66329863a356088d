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
use crate::properties::{Evidence, Fact, Query, keys, lineage, types};
use crate::relational::{Node, Op, Rel, Role, Term};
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
    /// The column that it measures that by.
    column: Option<Name>,
}

impl Cutoff {
    /// One that keeps rows for a time that is not known.
    pub fn of(text: String) -> Self {
        Self { text, model: None, seconds_back: None, column: None }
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
    let is_time = |term: Term| types::type_of(query, term).is_some_and(|typed| typed.kind.is_time());
    // A window before a fixed time is one before the date that a scheduler passes.
    let rolls = |term: Term| {
        bounds::bound(query, term).is_some_and(|bound| {
            matches!(bound.base, Base::Rolling)
                || matches!(bound.base, Base::Fixed) && bound.looks_back() && is_time(term)
        }) || plan.scalar(term).is_some_and(|shifted| {
            matches!(shifted.op, Op::Shift(_))
                && plan
                    .has_part(term, &mut |_, part| matches!(part.op, Op::Window(..)) && part.role() == Some(Role::Max))
        })
    };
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
        let test = is_cutoff.then(|| bounds::lower_bound(query, condition.term))?;
        let seconds_back = test.as_ref().and_then(|test| test.bound.seconds_back());
        let column = test.and_then(|test| column_of(query, test.subject));
        Some((Cutoff { seconds_back, column, ..Cutoff::of(plan.quote(condition.span)) }, condition))
    };
    conditions.filter_map(judge).collect()
}

fn column_of(query: &Query, term: Term) -> Option<Name> {
    lineage::name(query, lineage::deep_origins(query, term).first()?.term)
}

/// The steps of an input that keep only some of its latest rows, or that give each day another table as it is today.
pub(super) fn other_cutoffs(query: &Query) -> Vec<Cutoff> {
    let plan = query.plan;
    let has_rows = |side| !plan.node(side).is_bookkeeping && !keys::keyed_at(query, side, &[]).is_one();
    let has_clock = plan.scalars().any(|(_, scalar)| matches!(scalar.op, Op::Clock(_)));
    let forgets = |node: &Node| match &node.rel {
        Rel::Limit { is_single, .. } => !is_single,
        Rel::TopK { top, .. } => !top.is_first,
        Rel::Join { left, right, on, .. } => has_clock && on.is_empty() && has_rows(*left) && has_rows(*right),
        _ => false,
    };
    plan.below(plan.root())
        .filter(|(_, node)| forgets(node))
        .map(|(_, node)| Cutoff::of(plan.quote(node.span)))
        .collect()
}

/// Whether rows get values from a second table, here or in a model upstream that is made anew.
pub(super) fn has_joined_values(query: &Query, upstream: &Upstream) -> bool {
    let plan = query.plan;
    let joins = plan.nodes().any(|(_, node)| match &node.rel {
        Rel::Join { left, right, .. } => [left, right].iter().all(|side| !plan.node(**side).is_bookkeeping),
        Rel::Project { .. } | Rel::Filter { .. } => node.subqueries.iter().any(|root| !plan.node(*root).is_bookkeeping),
        _ => false,
    });
    joins || plan.scans().any(|(_, table)| *table != Relation::This && upstream.has_joined_values(table))
}

/// A filter on a calendar that no equality joins to the table with the values. Each day then gets them as they are in its run.
fn copies_todays_state(Setting { query, conditions, .. }: &Setting) -> Option<Span> {
    let plan = query.plan;
    let has_join = plan.below(plan.root()).any(|(_, node)| match &node.rel {
        Rel::Join { left, right, .. } => [left, right].iter().all(|side| !plan.node(**side).is_bookkeeping),
        Rel::Project { .. } => node.subqueries.iter().any(|root| !plan.node(*root).is_bookkeeping),
        _ => false,
    });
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
    let filtered: Vec<Name> =
        conditions.iter().flat_map(|sorted| &sorted.tests).filter_map(|test| column_of(query, test.subject)).collect();
    let is_near = |cutoff: &Cutoff| {
        reads_entities
            || cutoff.column.is_none_or(|column| !filtered.contains(&column))
            || cutoff.seconds_back.is_none_or(|back| back <= reach + unit.seconds() + MOST_IDLE_SECONDS)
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
    let has_window = || {
        query.plan.scalars().any(|(term, call)| {
            matches!(call.op, Op::Window(..))
                && !matches!(call.role(), Some(Role::RowNumber))
                && lineage::is_used(query, term)
        })
    };
    let is_only_record = yaml::boolean(subject.config.get("full_refresh")) == Some(false);
    let evidence = match near().next() {
        _ if is_only_record => Evidence::KeepsHistory("`full_refresh` is false".to_owned()),
        Some((cutoff, _)) => cutoff.evidence(Evidence::KeepsHistory(format!("`{}` forgets older rows", cutoff.text))),
        None => return None,
    };
    (has_joined_values(query, upstream) || is_only_record && (reads_entities || combines_rows || has_window()))
        .then(|| Fact::unknown(evidence))
}
