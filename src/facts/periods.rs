//! Replacing whole periods, where matching rows by their key would leave some behind.
//!
//! A row that changes its status moves to another group of its day. A merge adds that group and keeps the old one, so
//! the row counts twice. And a model that appends has no key at all.

use super::filters::{Filter, Setting};
use super::{names, narrowing, spelling, watermark};
use crate::model::Strategy;
use crate::properties::slice::{self, Cut, Sink};
use crate::properties::{keys, lineage, types};
use crate::relational::{Op, Term, Type, Unit};
use crate::sql::Name;

#[derive(Clone, Debug)]
pub struct Periods {
    /// A term of the key, other than its period, that a row can change. Nothing for a model that appends.
    pub moving_term: Option<String>,
    /// The output column that names a period, as written, if one does.
    pub column: Option<(Name, String)>,
    pub unit: Unit,
}

/// `is_aggregated` says that an upstream model made the key's groups.
pub(super) fn periods(
    setting: &Setting,
    strategy: &Strategy,
    filters: &[Filter],
    is_aggregated: bool,
) -> Option<Periods> {
    let (query, plan) = (setting.query, setting.query.plan);
    let tests =
        || setting.conditions.iter().filter(|sorted| sorted.is_filter()).map(|sorted| (sorted, &sorted.tests[0]));
    let subjects: Vec<lineage::Origin> =
        tests().flat_map(|(_, test)| lineage::deep_origins(query, test.subject)).collect();
    let period_of = |name: Option<Name>, term: Term| {
        let unit = lineage::carries(&lineage::deep_origins(query, term), &subjects)?;
        let is_date = || {
            let is_named = name.into_iter().chain(lineage::name(query, term)).any(|name| names::suggests_date(&name));
            types::type_of(query, term)
                .map_or(is_named, |typed| typed.kind == Type::Date || is_named && typed.kind.is_time())
        };
        (unit >= Unit::Minute || is_date()).then_some(unit)
    };
    let moving_term = match strategy {
        Strategy::Append => None,
        _ => {
            let leaves: Vec<Term> = setting
                .terms
                .iter()
                .flat_map(|term| parts(setting, *term))
                .filter(|term| !lineage::is_constant(query, *term) && !slice::has_distinct_tags(query, *term))
                .collect();
            let changeable = changeable_part(setting, &leaves, &subjects);
            let (periods, others): (Vec<Term>, Vec<Term>) = leaves
                .into_iter()
                .partition(|term| lineage::carries(&lineage::deep_origins(query, *term), &subjects).is_some());
            // A join can make another table's column the period.
            let has_joined_period = periods.is_empty()
                && others.len() > 1
                && filters.iter().any(|filter| filter.groups.unit > Unit::Instant);
            let by_period = keys::settled_by(query, &periods);
            let moving = others
                .into_iter()
                .filter(|term| !by_period(*term))
                .min_by_key(|term| is_named(setting, *term, names::is_period));
            let has_groups = is_aggregated
                || filters.iter().any(|filter| filter.groups.combines_rows && filter.groups.entity.is_none());
            let is_ranked_by_period = filters.iter().any(|filter| filter.groups.ranks_periods);
            let written =
                |term: Term| output_name(setting, term).map_or_else(|| plan.quote_term(term), |name| name.to_string());
            match moving.filter(|_| has_groups && (!periods.is_empty() || has_joined_period) || is_ranked_by_period) {
                Some(moving) => Some(written(moving)),
                None => {
                    return Some(Periods {
                        moving_term: Some(written(changeable?)),
                        column: None,
                        unit: Unit::Instant,
                    });
                }
            }
        }
    };
    let siblings =
        tests().flat_map(|(_, test)| lineage::origins(query, test.subject)).map(|origin| origin.value).collect();
    let groups_unit = filters.iter().map(|filter| filter.groups.unit).max()?;
    let candidates =
        watermark::candidates(query, None, tests().next()?.1.subject).into_iter().filter_map(|(name, term)| {
            period_of(Some(name), term)?;
            let whole = |(sorted, test): (&super::conditions::Sorted, &crate::properties::bounds::Test)| {
                let cut = Cut {
                    node: sorted.condition.node,
                    span: sorted.condition.span,
                    subject: Some(test.subject),
                    is_lower_bound: true,
                    siblings: &siblings,
                };
                slice::slice(query, cut, &Sink::Replaces(vec![(term, Unit::Instant)])).crossings.last()?.unit
            };
            let unit = tests().map(whole).collect::<Option<Vec<_>>>()?.into_iter().max()?;
            (unit.covers(groups_unit) || groups_unit.covers(unit)).then_some((unit, name))
        });
    let found = candidates
        .min_by_key(|(unit, _)| *unit)
        .filter(|_| filters.iter().all(|filter| filter.comparisons.len() == 1) && has_one_reach(filters))
        .filter(|_| {
            !narrowing::may_load_a_part(setting) && (moving_term.is_none() || !rows_leave_periods(setting, &subjects))
        });
    if moving_term.is_none() && found.is_none() {
        return None;
    }
    let column = found.map(|(_, name)| (name, spelling::name(query, &setting.reading.statement, name)));
    Some(Periods { moving_term, column, unit: found.map_or(groups_unit, |(unit, _)| unit.max(groups_unit)) })
}

/// A part of the key that a row may have another value in when it is read again: a state, or a joined table's column.
fn changeable_part(setting: &Setting, leaves: &[Term], subjects: &[lineage::Origin]) -> Option<Term> {
    let query = setting.query;
    let scans = |term: Term| {
        lineage::sources(query, [term]).into_iter().filter_map(|part| Some(lineage::input(query, part)?.0))
    };
    let filtered: Vec<_> =
        setting.conditions.iter().flat_map(|sorted| &sorted.tests).flat_map(|test| scans(test.subject)).collect();
    let is_state = |term: &Term| is_named(setting, *term, names::is_state);
    let (changeable, fixed): (Vec<Term>, Vec<Term>) =
        leaves.iter().partition(|term| is_state(term) || scans(**term).any(|scan| !filtered.contains(&scan)));
    let is_on_creation = subjects.iter().all(|subject| is_named(setting, subject.term, names::is_creation_time));
    let has_spare_parts = || !fixed.is_empty() && keys::keyed(query, &fixed).is_one();
    changeable.into_iter().find(|term| is_on_creation && is_state(term) || has_spare_parts())
}

fn output_name(setting: &Setting, term: Term) -> Option<Name> {
    let plan = setting.query.plan;
    Some(plan.output.named.iter().find(|named| plan.value(named.term) == plan.value(term))?.name)
}

fn is_named(setting: &Setting, term: Term, like: fn(&Name) -> bool) -> bool {
    output_name(setting, term).into_iter().chain(lineage::name(setting.query, term)).any(|name| like(&name))
}

/// Rows leave a period of their time of update, or of their latest time. The table then has what its input has lost.
fn rows_leave_periods(setting: &Setting, subjects: &[lineage::Origin]) -> bool {
    subjects.iter().any(|subject| {
        is_named(setting, subject.term, |name| names::is_update_time(name, &[]) || name.starts_with("last_"))
            || setting.query.plan.has_part(subject.term, &mut |_, part| matches!(part.op, Op::Aggregate(_)))
    })
}

/// A period is replaced for all feeds at once, so all must read it.
fn has_one_reach(filters: &[Filter]) -> bool {
    let reach = |filter: &'_ Filter| {
        filter
            .comparisons
            .first()
            .map(|test| (test.bound.max().map(|max| (max.stored, max.scope.clone())), test.bound.seconds_back()))
    };
    !filters.iter().any(Filter::has_bound_of_each_group)
        && filters.windows(2).all(|pair| reach(&pair[0]) == reach(&pair[1]))
}

/// What a hash or a concatenation is made of, or else the term itself.
fn parts(setting: &Setting, term: Term) -> Vec<Term> {
    match setting.query.plan.scalar(term).map(|scalar| (scalar, lineage::parts(setting.query, scalar))) {
        Some((scalar, own @ [_, ..])) if !matches!(scalar.op, Op::Truncate { .. }) => {
            own.iter().flat_map(|part| parts(setting, *part)).collect()
        }
        _ => vec![term],
    }
}
