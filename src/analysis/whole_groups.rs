//! Whether a filter lets whole groups of rows through, and what it would take to.

use super::columns::Value;
use super::conditions::Alternatives;
use super::evidence::{Evidence, Fact};
use super::filters::Comparison;
use super::flow::Flow;
use super::groups::{Crossing, CrossingKind, Reach, Sink};
use super::lineage::Leaf;
use super::modes::Clause;
use super::time::Unit;
use super::{KeyPart, naming};
use crate::sql::{Expr, Kind, Name, Operator, Span};

#[derive(Clone, Debug)]
pub struct Groups {
    pub fact: Fact,
    /// What the bound must be the start of.
    pub unit: Unit,
    /// Where no bound gives whole groups, the entity whose rows must all be read.
    pub entity: Option<Entity>,
    /// A step that plainly sees partial groups with the filter as it is.
    pub partial: Option<(CrossingKind, Span)>,
    /// Some output row is made from several filtered rows.
    pub combines_rows: bool,
    /// Its rows are on the outer side of a join to another filter's.
    pub follows_sibling: bool,
    /// The model's own rankings that leave ties to chance.
    pub ties: Vec<Ties>,
}

#[derive(Clone, Debug)]
pub struct Entity {
    pub text: String,
    /// The FROM clause of the filter's SELECT, without the word.
    pub from: Span,
    pub never_null: bool,
    /// Only the strategy's replacing of groups asks for it.
    pub is_for_replacement: bool,
    /// It has few values, or its groups are also periods, so most of what is read again has no new row.
    pub is_coarse: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ties {
    pub ranking: Span,
    pub order: Span,
}

pub(super) fn groups<'a>(
    flow: &Flow<'a>,
    found: &Alternatives<'a>,
    reach: &Reach<'a>,
    sink: &Sink,
    is_glance: bool,
) -> Groups {
    let crossings = &reach.crossings;
    let is_planned = |crossing: &&Crossing| is_planned(flow, crossing, sink);
    let units: Option<Vec<Unit>> = crossings.iter().map(|crossing| crossing.unit).collect();
    let unit = units.and_then(|units| {
        Some(units.iter().copied().max().unwrap_or(Unit::Instant))
            .filter(|longest| units.iter().all(|unit| longest.covers(*unit)))
    });
    let entity = if unit.is_none() && !is_glance { entity(flow, found, crossings) } else { None };
    let broken = crossings.iter().find(|crossing| crossing.unit.is_none()).or(crossings.last());
    let fact = match (unit, &entity, broken) {
        (Some(Unit::Instant), ..) | (None, None, None) => Fact::proved(Evidence::RowByRow),
        (Some(unit), ..) => Fact::proved(Evidence::Alignable(unit.name())),
        (_, Some(entity), _) => Fact::proved(Evidence::WholeEntities(entity.text.clone())),
        (.., Some(broken)) if is_planned(&broken) => {
            Fact::contradicted(Evidence::DedupSeesPart).at(found.condition.expr.span)
        }
        (.., Some(broken)) if broken.kind == CrossingKind::Replacement => {
            Fact::contradicted(Evidence::ReplacesWithPart).at(found.condition.expr.span)
        }
        (.., Some(broken)) => Fact::contradicted(Evidence::PartialRows(flow.quote(broken.span))).at(broken.span),
    };
    let ties = crossings
        .iter()
        .filter(|_| !is_glance)
        .filter_map(|crossing| Some(Ties { ranking: crossing.span, order: crossing.sole_order? }));
    Groups {
        fact: reach.obstacle.clone().map_or(fact.clone(), |obstacle| obstacle.and(fact)),
        unit: unit.unwrap_or(Unit::Instant),
        entity,
        partial: None,
        follows_sibling: reach.follows_sibling,
        combines_rows: crossings.iter().any(|crossing| {
            matches!(crossing.kind, CrossingKind::Aggregate | CrossingKind::Window)
                || crossing.kind == CrossingKind::Ranking && !is_planned(&crossing)
        }),
        ties: ties.collect(),
    }
}

/// Whether it is the dedup that the plan would add, and not in the model yet.
fn is_planned(flow: &Flow, crossing: &Crossing, sink: &Sink) -> bool {
    matches!(sink, Sink::KeepsLatest { .. }) && crossing.span == flow.nodes[flow.root].span
}

/// The first step that plainly sees partial groups with the filter as it is.
pub(super) fn partial(
    flow: &Flow,
    comparisons: &[Comparison],
    reach: &Reach,
    sink: &Sink,
    key: &[KeyPart],
) -> Option<(CrossingKind, Span)> {
    let is_partial = |crossing: &&Crossing| match (crossing.unit, crossing.kind) {
        (_, CrossingKind::KeepLatest | CrossingKind::Ranking) => false,
        // A column named as a date is taken to hold whole days.
        (Some(unit), _) => {
            let is_whole =
                |test: &Comparison| test.is_aligned(unit) || unit == Unit::Day && is_named_as_date(flow, test);
            // A lookback takes in all that an alternative without one lets through.
            let looks_back = comparisons.iter().any(|test| test.bound.looks_back());
            !comparisons.iter().filter(|test| test.bound.looks_back() || !looks_back).all(is_whole)
        }
        _ if crossing.names.iter().any(|name| naming::is_period(name) || naming::is_transaction(name)) => false,
        (None, CrossingKind::Replacement) => !comparisons.iter().any(|test| test.is_on_arrival),
        // A step on the way may group rows that always arrive together. One that makes the stored rows does not.
        (None, CrossingKind::Aggregate) => key.iter().flat_map(|part| &part.columns).all(|column| {
            flow.output_origins(column)
                .iter()
                .any(|origin| origin.names.iter().any(|name| crossing.names.contains(name)))
        }),
        (None, CrossingKind::Window) => flow.columns(flow.root).named.iter().any(|(name, _)| {
            flow.output_origins(name)
                .iter()
                .any(|origin| matches!(origin.leaf, Leaf::Expr(expr, _) if expr.span.contains(crossing.span)))
        }),
    };
    let mut existing =
        reach.crossings.iter().filter(|crossing| crossing.is_direct && !is_planned(flow, crossing, sink));
    existing.find(is_partial).map(|crossing| (crossing.kind, crossing.span))
}

fn is_named_as_date(flow: &Flow, test: &Comparison) -> bool {
    let is_date = |text: &str| naming::suggests_date(&Name::new(text));
    let is_bound_a_date = test.bound.max().is_some_and(|max| is_date(&max.stored))
        && !test.is_strict
        && test.bound.alignment(Unit::Day).covers(Unit::Day);
    flow.statement.tokens_in(test.subject).last().is_some_and(|token| is_date(token.span.of(flow.text)))
        || is_bound_a_date
}

/// A column that every crossing has among its own, the surest first.
fn entity<'a>(flow: &Flow<'a>, found: &Alternatives<'a>, crossings: &[Crossing<'a>]) -> Option<Entity> {
    let node = found.condition.node;
    let (select, inputs) = flow.select(node).filter(|_| found.condition.clause == Clause::Where)?;
    let has = |crossing: &Crossing<'a>, value: &Value<'a>| {
        crossing.entities.iter().any(|other| flow.signature(node, other) == flow.signature(node, value))
    };
    let common =
        crossings.first()?.entities.iter().filter(|value| crossings.iter().all(|crossing| has(crossing, value)));
    let is_constant = |value: &Value<'a>| {
        flow.origins(node, value)
            .iter()
            .all(|origin| matches!(origin.leaf, Leaf::Expr(expr, _) if !expr.any(|part| part.column().is_some())))
    };
    let keyword = flow.statement.token_before(select.filter.first()?.span)?;
    let from = select.from.first()?.span.to(flow.statement.token_before(keyword.span)?.span);
    // In the subquery, an alias of the select list would mean the outer row's value.
    let mut repeated = select.from.iter().flat_map(|table| &table.on).chain([found.condition.expr]);
    let is_copyable = !repeated.any(|expr| expr.any(|part| flow.means_alias(node, part)))
        && select.from.iter().all(|table| !table.reshaped)
        && !inputs.iter().any(|input| flow.is_single_row(*input));
    let has_few_values = |part: &Expr| {
        matches!(part.kind, Kind::Case { .. } | Kind::Binary(Operator::Scale)) || super::functions::is_truth_value(part)
    };
    let entities = common.filter(|value| is_copyable && !is_constant(value)).filter_map(|value| {
        let is_for_replacement =
            crossings.iter().all(|crossing| crossing.unit.is_some() || crossing.kind == CrossingKind::Replacement);
        let is_id = flow.origins(node, value).iter().any(|origin| origin.names.iter().any(naming::is_entity))
            || matches!(value, Value::Expr(expr) if expr.any(|part| part.column().is_some_and(naming::is_entity)) && !expr.any(has_few_values));
        Some((
            is_id,
            Entity {
                text: flow.spell(node, value, None)?,
                from,
                never_null: flow.never_null(node, value).is_proved(),
                is_for_replacement,
                is_coarse: !is_id
                    || crossings
                        .iter()
                        .any(|crossing| crossing.unit.is_none() && crossing.names.iter().any(naming::is_period)),
            },
        ))
    });
    // A column with few values, such as a country, would have the whole table read again.
    let entities: Vec<_> = entities.collect();
    let is_only = crossings.iter().any(|crossing| crossing.entities.len() == 1);
    entities
        .into_iter()
        .filter(|(is_id, _)| *is_id || is_only)
        .min_by_key(|(is_id, entity)| (!is_id, !entity.never_null))
        .map(|(_, entity)| entity)
}
