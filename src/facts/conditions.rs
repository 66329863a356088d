//! Sorts the conditions that restrict an incremental run into the kinds that are understood.

use super::modes::{self, Condition, Differences};
use crate::model::Relation;
use crate::properties::bounds::{self, Base, Test};
use crate::properties::{Query, lineage};
use crate::relational::{Definition, JoinKind, Op, Rel, RelId, Role, Scalar, Term};
use crate::sql::{Operator, Span};
use rustc_hash::FxHashSet;

/// A condition, as the alternatives that it is an OR of.
pub(super) struct Sorted {
    pub condition: Condition,
    /// The full refresh has it too.
    pub is_shared: bool,
    /// The lower bounds that rows with a key must pass one of.
    pub tests: Vec<Test>,
    /// Those that only rows without a key must pass.
    pub null_key_tests: Vec<Test>,
    /// It treats rows without a key apart.
    pub guards_nulls: bool,
    /// One is true when the model's table is empty.
    pub passes_when_empty: bool,
    /// `entity in (select ...)`
    pub entity: Option<Term>,
    pub not_loaded: Option<NotLoaded>,
    /// The value that it keeps below the clock or a fixed time.
    pub upper: Option<Term>,
    pub has_other: bool,
    /// The scans of the model's own table that it accounts for.
    pub own_scans: Vec<RelId>,
}

/// NOT IN, NOT EXISTS or an anti-join on the model's own table.
pub(super) struct NotLoaded {
    /// The values of the row that it looks for.
    pub terms: Vec<Term>,
    /// It also compares versions or contents.
    pub compares_more: bool,
    pub rejects_nulls: bool,
}

impl Sorted {
    /// It keeps the rows after a time.
    pub fn is_filter(&self) -> bool {
        !self.tests.is_empty() && self.not_loaded.is_none()
    }

    pub fn has_maximum(&self) -> bool {
        self.tests.iter().chain(&self.null_key_tests).any(|test| test.bound.max().is_some())
    }

    /// Only rows without a key can fail it.
    pub fn is_null_guard(&self) -> bool {
        self.guards_nulls
            && self.tests.is_empty()
            && self.entity.is_none()
            && !self.has_other
            && self.not_loaded.is_none()
    }
}

/// Those of the incremental run alone, and any other that reads the model's table. Failing those, a window on the clock.
pub(super) fn restricting(query: &Query, differences: &Differences) -> Vec<Sorted> {
    let plan = query.plan;
    let mut found: Vec<Sorted> = Vec::new();
    let mut waiting: Vec<(Condition, bool)> =
        differences.only_incremental.iter().rev().map(|condition| (*condition, false)).collect();
    while let Some((condition, is_inner)) = waiting.pop() {
        let sorted = sort(query, condition, false);
        let picks = modes::subqueries(plan, condition.term).into_iter().filter(|_| sorted.entity.is_some());
        waiting.extend(picks.flat_map(|root| modes::conditions_below(plan, root)).map(|inner| (inner, true)));
        let moves = sorted.tests.iter().any(|test| !matches!(test.bound.base, Base::Fixed)) || sorted.entity.is_some();
        found.extend((!is_inner || moves).then_some(sorted));
    }
    let known: FxHashSet<Term> = found.iter().map(|sorted| sorted.condition.term).collect();
    let others = || {
        let nodes = plan.nodes().filter(|(_, node)| !node.is_bookkeeping);
        nodes
            .flat_map(|(node, _)| modes::conditions_of(plan, node))
            .filter(|condition| !known.contains(&condition.term))
    };
    if plan.scans().any(|(_, table)| *table == Relation::This) {
        found.extend(
            others()
                .map(|condition| sort(query, condition, true))
                .filter(|sorted| sorted.has_maximum() || sorted.not_loaded.is_some()),
        );
    }
    if found.is_empty() && plan.scalars().any(|(_, scalar)| matches!(scalar.op, Op::Clock(_))) {
        // `ts + interval '3 days' >= now()` has its window on the other side.
        let moves_ahead = |subject: Term| {
            plan.scalar(subject).is_some_and(|scalar| matches!(scalar.op, Op::Shift(shift) if !shift.backward))
        };
        let is_on_clock = |sorted: &Sorted| {
            !sorted.has_other
                && sorted.tests.iter().any(|test| {
                    matches!(test.bound.base, Base::Clock(_)) && (test.bound.looks_back() || moves_ahead(test.subject))
                })
        };
        found.extend(
            modes::conditions_below(plan, plan.root())
                .map(|condition| sort(query, condition, true))
                .filter(is_on_clock),
        );
    }
    found.sort_by_key(|sorted| sorted.condition.span);
    found
}

pub(super) fn sort(query: &Query, condition: Condition, is_shared: bool) -> Sorted {
    let plan = query.plan;
    let (tests, null_key_tests, own_scans) = Default::default();
    let mut sorted = Sorted {
        condition,
        is_shared,
        tests,
        null_key_tests,
        guards_nulls: false,
        passes_when_empty: false,
        entity: None,
        not_loaded: None,
        upper: None,
        has_other: false,
        own_scans,
    };
    let mut passes_keyed_rows = false;
    for alternative in plan.disjuncts(condition.term) {
        let (null_tests, rest): (Vec<Term>, Vec<Term>) =
            plan.conjuncts(alternative).into_iter().partition(|part| null_test(query, *part).is_some());
        let is_for_null_keys = null_tests.iter().any(|test| null_test(query, *test) == Some(false));
        let (uppers, rest): (Vec<Term>, Vec<Term>) = rest.into_iter().partition(|part| upper(query, *part).is_some());
        sorted.guards_nulls |= !null_tests.is_empty() && plan.disjuncts(condition.term).len() > 1;
        match rest[..] {
            [] if let [only] = uppers[..] => sorted.upper = upper(query, only),
            [] if !sorted.guards_nulls => sorted.has_other = true,
            [] => passes_keyed_rows |= !is_for_null_keys,
            [only] if let Some(test) = bounds::lower_bound(query, only) => {
                sorted.own_scans.extend(test.bound.max().and_then(|max| max.scan));
                if is_for_null_keys { &mut sorted.null_key_tests } else { &mut sorted.tests }.push(test);
            }
            [only] if let Some(scans) = emptiness_test(query, only) => {
                sorted.passes_when_empty = true;
                sorted.own_scans.extend(scans);
            }
            [only] if let Some((scan, not_loaded)) = not_loaded(query, only) => {
                sorted.not_loaded = Some(not_loaded);
                sorted.own_scans.push(scan);
            }
            [only]
                if let Some(Scalar { op: Op::In, args, .. }) = plan.written(only)
                    && picks_from_input(query, args[1]) =>
            {
                sorted.entity = Some(args[0])
            }
            _ => sorted.has_other = true,
        }
    }
    if passes_keyed_rows {
        sorted.null_key_tests.append(&mut sorted.tests);
        sorted.has_other |= sorted.null_key_tests.is_empty();
    }
    sorted
}

fn picks_from_input(query: &Query, list: Term) -> bool {
    matches!(query.plan.written(list), Some(Scalar { op: Op::Subquery { root, .. }, .. }) if !query.plan.node(*root).is_bookkeeping)
}

fn is_own(query: &Query, term: Term) -> bool {
    lineage::sources(query, [term])
        .into_iter()
        .any(|part| matches!(lineage::input(query, part), Some((_, Relation::This, _))))
}

/// For `x is null` on a value of the row, false; for `x is not null`, true.
fn null_test(query: &Query, term: Term) -> Option<bool> {
    let Scalar { op: Op::IsNull { negated }, args, .. } = query.plan.written(term)? else { return None };
    (!is_own(query, args[0])).then_some(*negated)
}

fn upper(query: &Query, term: Term) -> Option<Term> {
    bounds::upper_bound(query, term).filter(|(_, bound)| bound.max().is_none()).map(|(subject, _)| subject)
}

/// The scan of a subquery that reads only the model's own table, and its conditions.
fn own_subquery(query: &Query, term: Term) -> Option<(RelId, Vec<Term>)> {
    let Op::Subquery { root, .. } = query.plan.scalar(term)?.op else { return None };
    own_rows(query, root)
}

fn own_rows(query: &Query, root: RelId) -> Option<(RelId, Vec<Term>)> {
    let plan = query.plan;
    let mut scans = plan.below(root).filter(|(_, node)| matches!(node.rel, Rel::Scan { .. }));
    let (scan, _) = scans.next().filter(|_| plan.node(root).is_bookkeeping && scans.next().is_none())?;
    Some((
        scan,
        plan.below(root).filter_map(|(_, node)| node.rel.conditions()).flat_map(|(terms, ..)| terms).copied().collect(),
    ))
}

fn emptiness_test(query: &Query, term: Term) -> Option<Option<RelId>> {
    let (plan, scalar) = (query.plan, query.plan.written(term)?);
    match (&scalar.op, &scalar.args[..]) {
        (Op::Not, [inner]) => {
            let exists = plan.written(*inner).filter(|exists| matches!(exists.op, Op::Exists))?;
            own_subquery(query, exists.args[0])
                .filter(|(_, conditions)| conditions.is_empty())
                .map(|(scan, _)| Some(scan))
        }
        (Op::IsNull { negated: false }, [value]) => Some(bounds::bound(query, *value)?.max()?.scan),
        (Op::Binary(Operator::Equal), [count, zero]) if plan.literal(*zero).is_some_and(|(_, text)| text == "0") => {
            let Op::Subquery { column, .. } = plan.scalar(*count)?.op else { return None };
            own_subquery(query, *count)
                .filter(|_| column.and_then(|column| plan.scalar(column)?.role()) == Some(Role::Count))
                .map(|(scan, _)| Some(scan))
        }
        _ => None,
    }
}

fn not_loaded(query: &Query, term: Term) -> Option<(RelId, NotLoaded)> {
    let (plan, scalar) = (query.plan, query.plan.written(term)?);
    let matched = |conditions: Vec<Term>| {
        let of_row = |condition: &Term| match plan.written(*condition)? {
            Scalar { op: Op::Binary(Operator::Equal | Operator::NotDistinct), args, .. } => {
                match [args[0], args[1]].map(|side| is_own(query, side)) {
                    [true, false] => Some(args[1]),
                    [false, true] => Some(args[0]),
                    _ => None,
                }
            }
            _ => None,
        };
        let terms: Vec<Term> = conditions.iter().filter_map(of_row).collect();
        (!terms.is_empty()).then_some(NotLoaded {
            compares_more: terms.len() < conditions.len(),
            terms,
            rejects_nulls: false,
        })
    };
    match (&scalar.op, plan.written(*scalar.args.first()?)?) {
        (Op::Not, Scalar { op: Op::In, args, .. }) => {
            let (scan, conditions) = own_subquery(query, args[1])?;
            let is_partial = conditions.iter().any(|condition| {
                !matches!(plan.written(*condition), Some(Scalar { op: Op::IsNull { negated: true }, .. }))
            });
            Some((scan, NotLoaded { terms: vec![args[0]], compares_more: is_partial, rejects_nulls: true }))
        }
        (Op::Not, Scalar { op: Op::Exists, args, .. }) => {
            let (scan, conditions) = own_subquery(query, args[0])?;
            Some((scan, matched(conditions)?))
        }
        (Op::IsNull { negated: false }, _) => {
            let Definition::Padded(join, _) = query.definition(scalar.args[0]) else { return None };
            let Rel::Join { kind: JoinKind::Left, right, on, .. } = plan.rel(join) else { return None };
            let (scan, conditions) = own_rows(query, *right)?;
            Some((scan, matched([&conditions[..], on].concat())?))
        }
        _ => None,
    }
}

/// Whether a condition is that of a join to the model's own table which another condition accounts for.
pub(super) fn is_lookup(query: &Query, sorted: &Sorted, all: &[Sorted]) -> bool {
    let Rel::Join { kind: JoinKind::Left, right, .. } = query.plan.rel(sorted.condition.node) else { return false };
    all.iter().flat_map(|other| &other.own_scans).any(|scan| query.plan.is_within(*scan, *right))
}

/// A use of the model's own table that is no watermark, no guard, and no stamp such as the time of the first load.
pub(super) fn other_own_use(query: &Query, all: &[Sorted]) -> Option<Span> {
    let plan = query.plan;
    let mut own = plan.scans().filter(|(_, table)| **table == Relation::This).map(|(scan, _)| scan).peekable();
    own.peek()?;
    let accounted: FxHashSet<RelId> =
        all.iter().filter(|sorted| !sorted.has_other).flat_map(|sorted| &sorted.own_scans).copied().collect();
    let scans_in = |terms: Vec<Term>| -> FxHashSet<RelId> {
        lineage::sources(query, terms).into_iter().filter_map(|term| Some(lineage::input(query, term)?.0)).collect()
    };
    let (stamps, others) =
        plan.output.named.iter().map(|named| named.term).partition(|term| modes::is_run_constant(query, *term));
    let (in_stamps, in_output) = (scans_in(stamps), scans_in(others));
    // A second use of the same maximum, as in `case when max(x) is null`, is a scan of its own in the same condition.
    let is_in_understood = |scan: RelId| {
        all.iter().filter(|sorted| !sorted.has_other).any(|sorted| {
            modes::subqueries(plan, sorted.condition.term)
                .into_iter()
                .any(|root| plan.node(root).is_bookkeeping && plan.is_within(scan, root))
        })
    };
    let stray = own.find(|scan| {
        in_output.contains(scan) || !accounted.contains(scan) && !in_stamps.contains(scan) && !is_in_understood(*scan)
    })?;
    Some(plan.node(stray).span)
}

/// It compares a value of the row with a maximum of the model's own table, and shows no sign of a lookback.
pub(super) fn is_odd_filter(query: &Query, sorted: &Sorted) -> bool {
    let parts = lineage::sources(query, [sorted.condition.term]);
    let scalars = || parts.iter().filter_map(|part| Some((*part, query.plan.scalar(*part)?)));
    let is_comparison = |scalar: &Scalar| {
        matches!(
            scalar.op,
            Op::Binary(Operator::Greater | Operator::GreaterOrEqual | Operator::Less | Operator::LessOrEqual)
        )
    };
    sorted.tests.is_empty()
        && sorted.has_other
        && sorted.not_loaded.is_none()
        && scalars().any(|(part, scalar)| scalar.role() == Some(Role::Max) && is_own(query, part))
        && scalars().any(|(_, scalar)| is_comparison(scalar))
        && !scalars().any(|(_, scalar)| {
            matches!(scalar.op, Op::Shift(_) | Op::Binary(Operator::Minus) | Op::Opaque)
                || matches!(scalar.role(), Some(Role::Add | Role::Subtract | Role::Difference))
        })
}
