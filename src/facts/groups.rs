//! Whether a filter lets whole groups of rows through, and what it would take to.

use super::conditions::Sorted;
use super::filters::Setting;
use super::{Comparison, names, spelling, watermark};
use crate::properties::slice::{Crossing, CrossingKind, Slice, has_distinct_tags};
use crate::properties::{Evidence, Fact, Query, keys, lineage, nullability};
use crate::relational::{Clause, Op, Term, Unit};
use crate::sql::{Name, Span};

#[derive(Clone, Debug)]
pub struct Groups {
    pub fact: Fact,
    /// What the bound must be the start of.
    pub unit: Unit,
    /// Where no bound gives whole groups, the entity whose rows must all be read.
    pub entity: Option<Entity>,
    /// The output column by which a re-read version must be compared with the loaded one, and its name as written.
    pub superseded_by: Option<(Name, String)>,
    /// A step that plainly sees partial groups with the filter as it is.
    pub partial: Option<(CrossingKind, Span)>,
    /// Some output row is made from several filtered rows.
    pub combines_rows: bool,
    /// Its rows are on the outer side of a join to another filter's.
    pub follows_sibling: bool,
    /// A ranking keeps the first rows of each period, so a late row can put another out.
    pub ranks_periods: bool,
    /// Its rows only pick the entities that are read.
    pub picks_entities: bool,
    /// A ranking chooses between the rows of several branches of a UNION.
    pub ranks_feeds: bool,
    /// A step keeps the latest of a row's versions.
    pub keeps_latest: bool,
    /// The model's own rankings that leave ties to chance.
    pub ties: Vec<Ties>,
}

#[derive(Clone, Debug)]
pub struct Entity {
    pub text: String,
    /// The FROM clause of the filter's SELECT, without the word.
    pub from: Span,
    pub never_null: bool,
    /// It is the model's key, and has many values.
    pub is_key: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ties {
    pub ranking: Span,
    /// The last term of its ORDER BY.
    pub order: Span,
    /// Versions that arrived in different runs would now tie, unless the filtered time comes next.
    pub needs_subject: bool,
}

pub(super) fn groups(setting: &Setting, copies: &[&Sorted], comparisons: &[Comparison], slice: &Slice) -> Groups {
    let query = setting.query;
    let all = &slice.crossings;
    let superseded = all
        .iter()
        .rposition(|crossing| crossing.unit.is_none())
        // After a step that keeps each key's latest row, the next one has nothing to choose from.
        .filter(|place| {
            all[..*place]
                .iter()
                .all(|earlier| earlier.kind != CrossingKind::KeepLatest || earlier.span == all[*place].span)
        })
        .and_then(|place| Some((place, superseded_by(setting, &all[place..])?)));
    let crossings: Vec<&Crossing> = all
        .iter()
        .enumerate()
        .filter(|(place, _)| superseded.as_ref().is_none_or(|(guarded, _)| place != guarded))
        .map(|(_, crossing)| crossing)
        .collect();
    let longest = |units: Option<Vec<Unit>>| {
        units.and_then(|units| {
            Some(units.iter().copied().max().unwrap_or(Unit::Instant))
                .filter(|longest| units.iter().all(|unit| longest.covers(*unit)))
        })
    };
    let unit = longest(crossings.iter().map(|crossing| crossing.unit).collect());
    let subject = copies[0].tests.first().map(|test| test.subject);
    let guess = |crossing: &Crossing| named_period(query, crossing, subject?);
    let guessed =
        || longest(crossings.iter().map(|crossing| crossing.unit.or_else(|| Some(guess(crossing)?.0))).collect());
    let partial = crossings
        .iter()
        .find(|crossing| is_partial(setting, crossing, comparisons, guess(crossing).map(|(unit, _)| unit)))
        .map(|crossing| (crossing.kind, crossing.span));
    let has_maximum = comparisons.iter().any(|test| test.bound.max().is_some());
    let entity = (unit.is_none() && has_maximum && guessed().is_none())
        .then(|| entity(setting, copies, &all.iter().collect::<Vec<_>>()))
        .flatten();
    let outer = crossings.iter().find(|crossing| crossing.kind == CrossingKind::Outer);
    let entity = entity.filter(|_| outer.is_none());
    let broken = outer.or(crossings.iter().find(|crossing| crossing.unit.is_none())).or(crossings.last());
    let fact = match (unit, &entity, broken) {
        (Some(Unit::Instant), ..) | (None, None, None) => Fact::proved(Evidence::RowByRow),
        (Some(unit), ..) => Fact::proved(Evidence::Alignable(unit.name())),
        (.., Some(broken)) if let Some((_, evidence)) = guess(broken).filter(|_| guessed().is_some()) => {
            Fact::assumed(evidence).at(broken.span)
        }
        (.., Some(broken))
            if partial.is_none()
                && let Some(name) = arriving_together(query, &crossings) =>
        {
            Fact::assumed(Evidence::ArriveTogether(name)).at(broken.span)
        }
        (_, Some(entity), _) if partial.is_some() => Fact::proved(Evidence::WholeEntities(entity.text.clone())),
        (.., Some(broken)) => {
            let evidence = match broken.kind {
                CrossingKind::Dedup => Evidence::SeesOldVersion,
                CrossingKind::Replacement => Evidence::ReplacesWithPart,
                CrossingKind::Outer => Evidence::FilteredOuterSide,
                _ if partial.is_some() => Evidence::PartialRows(query.plan.quote(broken.span)),
                _ => Evidence::MayBePartial(query.plan.quote(broken.span)),
            };
            // With the rows of each entity read whole, the fix is right, and only its cost is in doubt.
            if entity.is_some() { Fact::unknown(evidence) } else { Fact::contradicted(evidence) }.at(broken.span)
        }
        (None, Some(_), None) => Fact::proved(Evidence::RowByRow),
    };
    let combines = |crossing: &&Crossing| {
        matches!(
            crossing.kind,
            CrossingKind::Aggregate
                | CrossingKind::Window
                | CrossingKind::Ranking
                | CrossingKind::Partner
                | CrossingKind::Outer
        )
    };
    Groups {
        fact: slice
            .obstacle
            .clone()
            .map_or(fact.clone(), |obstacle| Fact::contradicted(obstacle.evidence).at(obstacle.at).and(fact)),
        unit: unit.or_else(guessed).unwrap_or(Unit::Instant),
        superseded_by: superseded.map(|(_, column)| column).filter(|_| entity.is_none()),
        entity,
        partial: partial.filter(|_| subject.is_some()),
        combines_rows: crossings.iter().any(combines) || slice.picks_entities,
        follows_sibling: crossings.iter().any(|crossing| crossing.kind == CrossingKind::Partner),
        ranks_periods: crossings.iter().any(|crossing| {
            crossing.kind == CrossingKind::Ranking
                && crossing.unit.is_some()
                && !setting.terms.iter().copied().all(keys::settled_by(query, &crossing.terms))
        }),
        picks_entities: slice.picks_entities,
        keeps_latest: all.iter().any(|crossing| crossing.kind == CrossingKind::KeepLatest),
        ranks_feeds: all.iter().any(|crossing| {
            crossing.order.is_some()
                && !crossing.has_one_branch
                && !crossing.terms.iter().any(|term| has_distinct_tags(query, *term))
        }),
        ties: all
            .iter()
            .filter_map(|crossing| {
                let order = crossing.order?;
                let needs_subject = crossing.unit.is_none() && !order.has_subject;
                (order.has_one_term || needs_subject).then_some(Ties {
                    ranking: crossing.span,
                    order: order.last,
                    needs_subject,
                })
            })
            .collect(),
    }
}

/// A step that keeps each key's latest row by another time than the filter's is right on any rows, as long as a row
/// never replaces a later one. `crossings` are that step and those after it.
fn superseded_by(setting: &Setting, crossings: &[Crossing]) -> Option<(Name, String)> {
    let (query, first) = (setting.query, &crossings[0]);
    let is_of_key = !setting.terms.is_empty()
        && setting.terms.iter().copied().all(keys::settled_by(query, &first.terms))
        && first.terms.iter().copied().all(keys::settled_by(query, setting.terms));
    let is_last = crossings[1..].iter().all(|later| later.kind == CrossingKind::KeepLatest);
    let column = watermark::carrier(query, None, first.latest_by.filter(|_| is_of_key && is_last)?)?;
    // Versions can share a period, and any value but a time of change may go down when a row is changed.
    let is_exact = |origin: &lineage::Origin| origin.unit == Unit::Instant && query.plan.scalar(origin.term).is_none();
    let only_grows = |name: Name| {
        names::is_change_word(&name) && names::suggests_time(&name)
            || names::is_version_counter(&name)
            || names::is_load_time(&name)
            || names::is_update_time(&name, &[])
    };
    let is_version = lineage::origins(query, first.latest_by?).iter().all(is_exact)
        && names_of(query, first.latest_by?).into_iter().any(only_grows);
    (first.kind != CrossingKind::Ranking || is_version)
        .then(|| (column, spelling::name(query, &setting.reading.statement, column)))
}

/// The names that a term has, from the output down to its input.
fn names_of(query: &Query, term: Term) -> Vec<Name> {
    let outputs = query
        .plan
        .output
        .named
        .iter()
        .filter(|named| query.plan.value(named.term) == query.plan.value(term))
        .map(|named| named.name);
    outputs.chain(lineage::leaves(query, term).into_iter().filter_map(|leaf| lineage::name(query, leaf.term))).collect()
}

/// If each step that the bound cuts through has a term that is named like a transaction or a batch, the first such name.
pub(super) fn arriving_together(query: &Query, crossings: &[&Crossing]) -> Option<Name> {
    let named = |crossing: &&Crossing| {
        crossing.terms.iter().flat_map(|term| names_of(query, *term)).find(names::is_written_at_once)
    };
    let cut: Option<Vec<Name>> = crossings.iter().filter(|crossing| crossing.unit.is_none()).map(named).collect();
    cut?.first().copied()
}

/// A term that is named like a period of the subject, as `block_date` is of `block_time`, in the same table.
fn named_period(query: &Query, crossing: &Crossing, subject: Term) -> Option<(Unit, Evidence)> {
    let [time] = lineage::origins(query, subject)[..] else { return None };
    let Term::Column(table, time) = time.term else { return None };
    let of_term = |origin: lineage::Origin| match origin.term {
        Term::Column(own, name) if own == table => {
            Some((names::period_of(&name, &time)?.max(origin.unit), Evidence::NamedAsPeriod(name, time)))
        }
        _ => None,
    };
    crossing
        .terms
        .iter()
        .flat_map(|term| lineage::leaves(query, *term))
        .filter_map(of_term)
        .min_by_key(|(unit, _)| *unit)
        .filter(|_| crossing.unit.is_none() && crossing.kind != CrossingKind::Outer)
}

/// Whether a step plainly sees partial groups with the filter as it is.
fn is_partial(setting: &Setting, crossing: &Crossing, comparisons: &[Comparison], guessed: Option<Unit>) -> bool {
    let query = setting.query;
    // GROUP BY ALL also lists the run's time, which splits no group.
    let terms = || crossing.terms.iter().filter(|term| !lineage::is_constant(query, **term));
    let all_names = || terms().flat_map(|term| names_of(query, *term));
    match (crossing.unit.or(guessed), crossing.kind) {
        _ if !crossing.is_direct => false,
        (
            _,
            CrossingKind::KeepLatest
            | CrossingKind::Ranking
            | CrossingKind::Dedup
            | CrossingKind::Partner
            | CrossingKind::Outer,
        ) => false,
        (Some(unit), _) => {
            let is_whole = |test: &Comparison| {
                test.is_aligned(unit)
                    || test.is_exact
                    || unit <= Unit::Day && test.is_named_as_date
                    || unit == Unit::Day
                        && !test.is_strict
                        && test.bound.max().is_some_and(|max| names::suggests_date(&max.stored))
                        && test.bound.alignment(Unit::Day).covers(Unit::Day)
            };
            // A lookback takes in all that an alternative without one lets through.
            let looks_back = comparisons.iter().any(|test| test.bound.looks_back());
            !comparisons.iter().filter(|test| test.bound.looks_back() || !looks_back).all(is_whole)
        }
        _ if all_names().any(|name| names::is_transaction(&name) || names::is_batch(&name)) => false,
        (None, CrossingKind::Replacement) => {
            !comparisons.iter().any(|test| test.is_on_arrival || matches!(test.bound.base, super::Base::Fixed))
        }
        _ if all_names().any(|name| names::is_period(&name)) => false,
        // A step on the way may group rows that always arrive together. One that makes the stored rows does not.
        (None, CrossingKind::Aggregate) => {
            !setting.terms.is_empty() && setting.terms.iter().copied().all(keys::settled_by(query, &crossing.terms))
        }
        (None, CrossingKind::Window) => {
            let outputs = lineage::sources(query, query.plan.output.named.iter().map(|named| named.term));
            outputs.into_iter().any(|term| query.plan.scalar(term).is_some_and(|call| call.span == crossing.span))
        }
    }
}

/// A value that every crossing has among its terms, the key first.
fn entity(setting: &Setting, copies: &[&Sorted], crossings: &[&Crossing]) -> Option<Entity> {
    let (query, plan, [sorted]) = (setting.query, setting.query.plan, copies) else { return None };
    let (at, scope) = (sorted.condition, plan.scope(sorted.condition.scope));
    // In the subquery, an alias of the select list would mean the outer row's value.
    let means_alias = plan.has_part(at.term, &mut |_, part| matches!(part.op, Op::Reference { is_alias: true }));
    let joins_maximum = plan
        .below(at.node)
        .any(|(_, node)| node.is_bookkeeping && !matches!(node.rel, crate::relational::Rel::Values { .. }));
    let from = scope.from.filter(|_| {
        at.clause == Clause::Where
            && !means_alias
            && !joins_maximum
            && crossings.iter().all(|crossing| crossing.has_one_branch)
    })?;
    let is_common = |term: &&Term| {
        crossings.iter().all(|crossing| crossing.terms.iter().any(|other| plan.value(*other) == plan.value(**term)))
    };
    let entities = crossings
        .first()?
        .terms
        .iter()
        .filter(is_common)
        .filter(|term| !lineage::is_constant(query, **term))
        .filter_map(|term| {
            let (text, _) = spelling::value(query, setting.reading, *term, at)?;
            let has_few_values = plan.has_part(plan.bare(*term), &mut |_, part| {
                matches!(part.op, Op::Case { .. } | Op::Binary(_) | Op::IsNull { .. })
            });
            let is_id = !has_few_values
                && lineage::sources(query, [*term])
                    .into_iter()
                    .filter_map(|part| lineage::name(query, part))
                    .any(|name| names::is_entity(&name));
            let is_key = is_id
                && !setting.terms.is_empty()
                && setting.terms.iter().copied().all(keys::settled_by(query, &[*term]));
            (is_id || crossings.iter().any(|crossing| crossing.terms.len() == 1)).then(|| Entity {
                text,
                from,
                never_null: nullability::never_null(query, *term).is_proved(),
                is_key,
            })
        });
    entities.min_by_key(|entity| (!entity.is_key, !entity.never_null))
}
