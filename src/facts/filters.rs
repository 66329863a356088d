//! The filters of an incremental run, and whether the conditions beside them leave whole groups too.

use super::conditions::{self, Sorted};
use super::feeds::{Feed, Feeds};
use super::groups::{self, Groups};
use super::key::KeyPart;
use super::modes::{Condition, Differences};
use super::watermark::{self, Comparison};
use super::{ByMode, Reading, Subject, Upstream, spelling};
use crate::model::Placeholder;
use crate::properties::bounds::{self, Base, Bound, Scope, Test};
use crate::properties::slice::{self, CrossingKind, Cut, Sink, Slice};
use crate::properties::{Evidence, Fact, Query, lineage};
use crate::relational::{Clause, Definition, Op, Rel, RelId, Term, Unit, Value};
use crate::sql::Span;
use rustc_hash::{FxHashMap, FxHashSet};

/// A condition that keeps the rows after a time.
#[derive(Clone, Debug)]
pub struct Filter {
    pub span: Span,
    /// An OR added to it needs parentheses around both.
    pub needs_parentheses: bool,
    /// The full refresh has it too.
    pub is_shared: bool,
    /// Any one of them lets a row through.
    pub comparisons: Vec<Comparison>,
    /// Maxima that it compares only rows without a key with.
    pub other_bounds: Vec<Bound>,
    pub passes_when_empty: bool,
    pub groups: Groups,
    /// For each part of the key, how the filter's SELECT names it.
    pub key: Vec<Option<String>>,
    /// A lower bound on the same column that only the full refresh has, in its SQL.
    pub start: Option<Span>,
    /// Its rows go into a UNION with another table's, and both are compared with one maximum.
    pub feed: Option<Feed>,
    /// Its rows go into a UNION with rows that every run reads.
    pub is_beside_unfiltered: bool,
}

impl Filter {
    pub fn maxima(&self) -> impl Iterator<Item = &Comparison> {
        self.comparisons.iter().filter(|comparison| comparison.bound.max().is_some())
    }

    pub fn has_watermark(&self) -> bool {
        self.maxima().next().is_some()
    }

    /// Each region, or the like, is compared with a maximum of its own.
    pub fn has_bound_of_each_group(&self) -> bool {
        self.maxima().any(|test| test.bound.max().is_some_and(|max| max.scope == Scope::Group))
    }

    pub fn follows_clock(&self) -> bool {
        !self.has_watermark()
            && self.comparisons.iter().any(|comparison| matches!(comparison.bound.base, Base::Clock(_)))
    }

    pub fn looks_back(&self) -> bool {
        self.comparisons.iter().any(|comparison| {
            comparison.bound.looks_back()
                || comparison.shifts_subject
                || matches!(comparison.bound.base, Base::Clock(_))
        })
    }

    /// A rerun reads some of its rows again.
    pub fn rereads(&self) -> bool {
        self.looks_back()
            || self.groups.picks_entities
            || self.comparisons.iter().any(|test| !test.is_strict || test.bound.max().is_none())
    }

    /// Whether an empty table gets its rows.
    pub fn is_guarded(&self) -> bool {
        let bounds = self.comparisons.iter().map(|comparison| &comparison.bound).chain(&self.other_bounds);
        self.passes_when_empty || bounds.filter_map(Bound::max).any(|max| max.guarded)
    }
}

pub(super) struct Setting<'s> {
    pub subject: &'s Subject<'s>,
    pub query: &'s Query<'s>,
    pub upstream: &'s Upstream<'s>,
    pub reading: &'s Reading,
    pub conditions: &'s [Sorted],
    pub key: &'s [KeyPart],
    /// The output columns that the key settles.
    pub terms: &'s [Term],
    pub sink: &'s Sink,
}

/// The conditions that are filters. A CTE that is read twice has two copies of its own.
pub(super) fn copies(conditions: &[Sorted]) -> Vec<Vec<&Sorted>> {
    let filters: Vec<&Sorted> = conditions.iter().filter(|sorted| sorted.is_filter()).collect();
    filters.chunk_by(|a, b| a.condition.span == b.condition.span).map(<[_]>::to_vec).collect()
}

/// Filters with the same one reach equally far back.
fn reach(query: &Query, test: &Test) -> Value {
    let bound = &test.bound;
    let base = match bound.max() {
        Some(max) => Value::default()
            .and((max.stored, if max.scope == Scope::Table { String::new() } else { format!("{:?}", max.scope) })),
        None if bound.seconds_back().is_none() || matches!(bound.base, Base::Fixed) => {
            Value::default().and(query.plan.text(test.bound_span))
        }
        None => Value::default().and(std::mem::discriminant(&bound.base)),
    };
    base.and((bound.seconds_back(), bound.alignment(Unit::Instant).max(Unit::Day)))
}

pub(super) fn filters(setting: &Setting) -> Vec<Filter> {
    let query = setting.query;
    let mut siblings = FxHashMap::<Value, FxHashSet<Value>>::default();
    for test in setting.conditions.iter().filter(|sorted| sorted.is_filter()).flat_map(|sorted| &sorted.tests) {
        siblings
            .entry(reach(query, test))
            .or_default()
            .extend(lineage::origins(query, test.subject).iter().map(|origin| origin.value));
    }
    let feeds = Feeds::of(setting);
    copies(setting.conditions)
        .iter()
        .map(|copies| filter(setting, copies, &siblings[&reach(query, &copies[0].tests[0])], &feeds))
        .collect()
}

fn slice_of(setting: &Setting, sorted: &Sorted, test: &Test, siblings: &FxHashSet<Value>) -> Slice {
    let subject = Some(test.subject).filter(|_| !sorted.has_other && sorted.entity.is_none());
    let cut = Cut { node: sorted.condition.node, span: sorted.condition.span, subject, is_lower_bound: true, siblings };
    slice::slice(setting.query, cut, setting.sink)
}

fn filter(setting: &Setting, copies: &[&Sorted], siblings: &FxHashSet<Value>, feeds: &Feeds) -> Filter {
    let Setting { subject, query, upstream, reading, .. } = setting;
    let (first, statement, plan) = (copies[0], &reading.statement, query.plan);
    let mut whole = Slice::default();
    for sorted in copies {
        // Of alternatives on several values, each must let through whole groups.
        let mut tests: Vec<&Test> = sorted.tests.iter().collect();
        tests.dedup_by_key(|test| plan.value(test.subject));
        let slices: Vec<Slice> = tests.iter().map(|test| slice_of(setting, sorted, test, siblings)).collect();
        let keeps_latest =
            |slice: &&Slice| slice.crossings.iter().all(|crossing| crossing.kind == CrossingKind::KeepLatest);
        let needs_all = slices.len() == 1 || !slices.iter().all(|slice| keeps_latest(&slice));
        for slice in slices.into_iter().take(if needs_all { usize::MAX } else { 1 }) {
            let is_new = |crossing: &slice::Crossing| {
                !whole
                    .crossings
                    .iter()
                    .any(|known| (known.span, known.kind, known.unit) == (crossing.span, crossing.kind, crossing.unit))
            };
            let new: Vec<_> = slice.crossings.into_iter().filter(is_new).collect();
            whole.crossings.extend(new);
            whole.obstacle = whole.obstacle.take().or(slice.obstacle);
            whole.picks_entities |= slice.picks_entities;
        }
    }
    let of_test = |test| watermark::comparison(&watermark::Setting { subject, query, upstream, statement }, test);
    let mut comparisons: Vec<Comparison> = first.tests.iter().map(of_test).collect();
    // A lookback on the subject's side starts in the middle of any group.
    let has_groups = whole.crossings.iter().any(|crossing| {
        !matches!(crossing.kind, CrossingKind::KeepLatest | CrossingKind::Ranking | CrossingKind::Dedup)
    });
    for test in &mut comparisons {
        test.shifts_subject &= !has_groups;
        // Jinja that asks whether a fetched maximum has a value handles the empty table itself.
        if let Base::Max(max) = &mut test.bound.base {
            let is_it = |label: &std::rc::Rc<str>| matches!(Placeholder::of(label), Placeholder::Query { place, .. } if Some(place) == max.anchor.query);
            max.guarded |= reading.evaluation.tested.iter().any(is_it);
        }
    }
    let spell_part = |part: &KeyPart| {
        let [column] = part.columns[..] else { return None };
        let term = query.column(column).filter(|_| {
            first.has_maximum() && matches!(first.condition.clause, Clause::Where | Clause::On) && !whole.picks_entities
        })?;
        // Leaving out rows without a key must not change the groups of the others.
        let origins = lineage::origins(query, term);
        let is_in_groups = |crossing: &slice::Crossing| {
            crossing.terms.iter().any(|other| lineage::carries(&lineage::origins(query, *other), &origins).is_some())
        };
        whole.crossings.iter().all(is_in_groups).then_some(())?;
        let mut spelt = copies.iter().map(|sorted| spelling::null_core(query, reading, term, sorted.condition));
        let text = spelt.next()??;
        spelt.all(|other| other.as_ref() == Some(&text)).then_some(text)
    };
    let span = enclosed(reading, first.condition.span);
    let is_and = |token: Option<&crate::sql::Token>| {
        token.is_some_and(|token| plan.text(token.span).eq_ignore_ascii_case("and"))
    };
    let beside =
        setting.conditions.iter().filter(|other| other.condition.node == first.condition.node && other.is_null_guard());
    Filter {
        span: first.condition.span,
        needs_parentheses: span == first.condition.span
            && (is_and(statement.token_before(span)) || is_and(statement.token_after(span))),
        is_shared: first.is_shared,
        other_bounds: beside
            .chain([first])
            .flat_map(|sorted| &sorted.null_key_tests)
            .filter(|_| !first.null_key_tests.is_empty())
            .map(|test| test.bound.clone())
            .collect(),
        passes_when_empty: first.passes_when_empty,
        groups: groups::groups(setting, copies, &comparisons, &whole),
        key: setting.key.iter().map(spell_part).collect(),
        start: None,
        is_beside_unfiltered: plan.above(first.condition.node).any(|node| {
            let is_filtered = |branch| setting.conditions.iter().any(|sorted| plan.is_within(sorted.condition.node, branch));
            matches!(plan.rel(node), Rel::Union { branches, .. } if !branches.iter().all(|(branch, _)| is_filtered(*branch)))
        }),
        feed: feeds.of_filter(setting, first).filter(|_| comparisons.iter().any(Comparison::can_be_late)),
        comparisons,
    }
}

/// With the parentheses around it.
fn enclosed(reading: &Reading, span: Span) -> Span {
    let [before, after] = [reading.statement.token_before(span), reading.statement.token_after(span)];
    before
        .zip(after)
        .filter(|(before, after)| [before, after].map(|token| token.span.of(reading.sql())) == ["(", ")"])
        .map_or(span, |(before, after)| before.span.to(after.span))
}

/// Gives each filter the start date that the full refresh has in its place, and judges all else that differs.
pub(super) fn mode_differences(
    queries: &ByMode<Query>,
    differences: &Differences,
    conditions: &[Sorted],
    filters: &mut [Filter],
) -> Option<Fact> {
    let (full, query) = (&queries.full, &queries.incremental);
    let mut first = differences.other.map(|span| Fact::unknown(Evidence::ModesDiffer(query.plan.quote(span))).at(span));
    let copies = copies(conditions);
    let mut by_subject = FxHashMap::<(Value, Value), usize>::default();
    for (place, sorted) in
        copies.iter().enumerate().flat_map(|(place, copies)| copies.iter().map(move |sorted| (place, sorted)))
    {
        for origin in lineage::origins(query, sorted.tests[0].subject) {
            by_subject.insert((query.plan.node(sorted.condition.node).shape, origin.value), place);
        }
    }
    // A full refresh that keeps the latest row does what the dedup will do in both modes.
    let keeps_latest = |condition: &Condition| {
        let is_filtered = |sort: &crate::relational::Sort| {
            lineage::origins(full, sort.term)
                .iter()
                .any(|origin| by_subject.keys().any(|(_, value)| *value == origin.value))
        };
        full.plan.nodes().any(|(_, node)| matches!(&node.rel, Rel::TopK { top, .. } if top.condition == Some(condition.term) && top.order.first().is_some_and(|sort| sort.is_descending && is_filtered(sort))))
    };
    for condition in differences.only_full.iter().filter(|condition| !keeps_latest(condition)) {
        let start = bounds::lower_bound(full, condition.term)
            .filter(|test| !test.is_exact && test.upper.is_none() && test.bound.max().is_none());
        let place = start.as_ref().and_then(|test| {
            by_subject.get(&(full.plan.node(condition.node).shape, lineage::origins(full, test.subject).first()?.value))
        });
        let is_floor = |test: &Test| {
            let literals = lineage::sources(
                full,
                full.plan
                    .written(condition.term)
                    .into_iter()
                    .flat_map(|scalar| scalar.args.clone())
                    .filter(|arg| *arg != test.subject),
            );
            literals.into_iter().any(|term| {
                full.plan.literal(term).is_some_and(|(_, text)| {
                    text.split('\'')
                        .nth(1)
                        .and_then(|date| date.get(..4)?.parse::<u32>().ok())
                        .is_some_and(|year| year <= 1970)
                })
            })
        };
        match (start, place.map(|place| &mut filters[*place])) {
            (Some(test), Some(_)) if is_floor(&test) => {}
            (Some(test), Some(filter))
                if full.plan.references(condition.term).len() == full.plan.references(test.subject).len()
                    && filter.start.is_none_or(|start| start == condition.span) =>
            {
                filter.start = Some(condition.span);
            }
            _ => _ = first.get_or_insert_with(|| Fact::unknown(Evidence::ModesDiffer(full.plan.quote(condition.span)))),
        }
    }
    first
}

/// Whether a condition that stays as it is leaves whole groups too.
pub(super) fn second_filter(setting: &Setting, sorted: &Sorted) -> Option<Fact> {
    let (query, span) = (setting.query, sorted.condition.span);
    let references = query.plan.references(sorted.condition.term);
    let sole = references
        .first()
        .copied()
        .filter(|first| references.iter().all(|other| query.plan.value(*other) == query.plan.value(*first)));
    let looked_for = sorted.not_loaded.as_ref().and_then(|guard| guard.terms.first().copied());
    let test = sorted.tests.first().filter(|_| sorted.tests.len() == 1 && !sorted.has_other && looked_for.is_none());
    let subject = test.map(|test| test.subject).or(sorted.upper).or(sorted.entity).or(looked_for).or(sole);
    let is_bound = test.is_some() || sorted.upper.is_some();
    let cut =
        Cut { node: sorted.condition.node, span, subject, is_lower_bound: is_bound, siblings: &FxHashSet::default() };
    let slice = slice::slice(query, cut, setting.sink);
    let aligned = test.filter(|test| !test.is_strict).map_or(Unit::Instant, |test| {
        test.bound.alignment(if let Base::Clock(unit) = test.bound.base { unit } else { Unit::Instant })
    });
    let is_whole = |unit: Unit| {
        aligned.covers(unit)
            || subject
                .is_some_and(|subject| lineage::origins(query, subject).iter().all(|origin| origin.unit.covers(unit)))
    };
    // A guard that compares versions leaves out only rows that would lose to the table's.
    let is_guarded = |kind| {
        looked_for.is_some() && matches!(kind, CrossingKind::KeepLatest | CrossingKind::Dedup | CrossingKind::Ranking)
    };
    let cut: Vec<_> = slice
        .crossings
        .iter()
        .filter(|crossing| !crossing.unit.is_some_and(is_whole) && !is_guarded(crossing.kind))
        .collect();
    let has_no_period = is_bound && slice.obstacle.is_none() && cut.iter().all(|crossing| crossing.unit.is_none());
    let fact = match groups::arriving_together(query, &cut).filter(|_| has_no_period) {
        Some(name) => Fact::assumed(Evidence::ArriveTogether(name)),
        None => Fact::contradicted(Evidence::SecondFilter(query.plan.quote(span))),
    };
    (slice.obstacle.is_some() || !cut.is_empty()).then(|| fact.at(span))
}

/// An upper bound on a filter's own subject leaves out only rows that a later run loads.
pub(super) fn is_upper_end(query: &Query, sorted: &Sorted, all: &[Sorted]) -> bool {
    let Some(upper) = sorted.upper.filter(|_| sorted.tests.is_empty() && !sorted.has_other) else { return false };
    let origins = lineage::origins(query, upper);
    all.iter()
        .flat_map(|other| &other.tests)
        .any(|test| lineage::carries(&origins, &lineage::origins(query, test.subject)).is_some())
}

/// A condition by which an incremental run may miss a new row.
pub(super) fn unread(setting: &Setting) -> Option<Fact> {
    let (query, plan, all) = (setting.query, setting.query.plan, setting.conditions);
    let has_filter_below = |sorted: &Sorted| {
        let roots = super::modes::subqueries(plan, sorted.condition.term);
        all.iter()
            .any(|other| other.is_filter() && roots.iter().any(|root| plan.is_within(other.condition.node, *root)))
    };
    let is_ranking = |sorted: &Sorted| {
        plan.nodes()
            .any(|(_, node)| matches!(&node.rel, Rel::TopK { top, .. } if top.condition == Some(sorted.condition.term)))
    };
    let is_read = |sorted: &&Sorted| {
        // Another alternative only lets more rows through.
        sorted.is_filter()
            || sorted.not_loaded.is_some()
            || sorted.is_null_guard()
            || is_upper_end(query, sorted, all)
            || sorted.entity.is_some() && has_filter_below(sorted)
            || conditions::is_lookup(query, sorted, all)
            || is_ranking(sorted)
    };
    let fact = |sorted: &Sorted, evidence: fn(String) -> Evidence| {
        Fact::unknown(evidence(plan.quote(sorted.condition.span))).at(sorted.condition.span)
    };
    if let Some(sorted) = all.iter().find(|sorted| !is_read(sorted)) {
        return Some(fact(sorted, Evidence::UnreadFilter));
    }
    let is_padded = |sorted: &&Sorted| {
        matches!(&sorted.tests[..], [only] if is_outer_side(query, only.subject))
            && !sorted.has_other
            && !sorted.guards_nulls
    };
    if let Some(sorted) = all.iter().filter(|sorted| sorted.is_filter()).find(is_padded) {
        return Some(
            Fact::unknown(Evidence::DropsUnmatched(plan.quote_term(sorted.tests[0].subject))).at(sorted.condition.span),
        );
    }
    let filters: Vec<&Sorted> = all
        .iter()
        .filter(|sorted| sorted.is_filter() && !sorted.tests.iter().all(|test| matches!(test.bound.base, Base::Fixed)))
        .collect();
    filters.windows(2).find(|pair| meet(query, pair[0], pair[1])).map(|pair| fact(pair[1], Evidence::FiltersMeet))
}

fn is_outer_side(query: &Query, term: Term) -> bool {
    match query.definition(term) {
        Definition::Padded(..) => true,
        Definition::Computed(scalar) if matches!(scalar.op, Op::Cast { .. } | Op::Truncate { .. }) => {
            is_outer_side(query, scalar.args[0])
        }
        _ => false,
    }
}

/// Whether a row must pass both filters, on two values that nothing ties together.
fn meet(query: &Query, a: &Sorted, b: &Sorted) -> bool {
    let plan = query.plan;
    let ours: FxHashSet<RelId> = std::iter::once(a.condition.node).chain(plan.above(a.condition.node)).collect();
    let common = std::iter::once(b.condition.node).chain(plan.above(b.condition.node)).find(|node| ours.contains(node));
    let [first, second] = [a, b].map(|sorted| lineage::origins(query, sorted.tests[0].subject));
    let ties_them = |condition: Condition| {
        plan.written(condition.term).is_some_and(|equal| {
            let has = |side: usize, subject: &[lineage::Origin]| {
                lineage::carries(&lineage::origins(query, equal.args[side]), subject).is_some()
            };
            matches!(equal.op, Op::Binary(crate::sql::Operator::Equal))
                && (has(0, &first) && has(1, &second) || has(0, &second) && has(1, &first))
        })
    };
    common.is_some_and(|node| {
        !matches!(plan.rel(node), Rel::Union { .. })
            && lineage::carries(&first, &second).is_none()
            && !super::modes::conditions_below(plan, node).any(ties_them)
    })
}
