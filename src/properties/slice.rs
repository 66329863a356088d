//! Whether a condition commutes with all that comes after it: for all rows, for whole periods, or for whole entities.
//!
//! The walk goes from the condition's node up to the output. Each step that looks across rows is a [`Crossing`]. It sees
//! whole groups if one of its terms is the filtered time, cut to a unit that the bound starts at.

use super::keys::{self, Rows};
use super::lineage::{self, Origin};
use super::{Evidence, Fact, Query};
use crate::relational::{Definition, JoinKind, Op, Rel, RelId, Role, Term, Top, Unit, Value};
use crate::sql::{Operator, Span};
use rustc_hash::FxHashSet;

/// A condition, as the rows that it lets through.
#[derive(Clone, Copy)]
pub struct Cut<'c> {
    pub node: RelId,
    pub span: Span,
    /// The value that decides. Nothing if several do.
    pub subject: Option<Term>,
    /// It keeps the values above a bound, so that their order and their periods mean something.
    pub is_lower_bound: bool,
    /// The subjects of the filters that have the same bound.
    pub siblings: &'c FxHashSet<Value>,
}

/// What the strategy, or a new dedup, does with the output.
#[derive(Clone, Debug, Default)]
pub enum Sink {
    /// All rows that share these are replaced together. Each has the unit that it is cut to.
    Replaces(Vec<(Term, Unit)>),
    KeepsLatest {
        key: Vec<Term>,
        order: Option<Term>,
    },
    #[default]
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrossingKind {
    Aggregate,
    Window,
    /// A ranking that keeps the first rows in an order other than the filtered time's.
    Ranking,
    /// A step that keeps the row with the latest filtered time.
    KeepLatest,
    /// The dedup that is to be added, in an order other than the filtered time's.
    Dedup,
    /// The strategy replaces all rows that share a key or a partition.
    Replacement,
    /// An outer join to another filter's rows.
    Partner,
    /// Any other outer join that the cut rows are the optional side of.
    Outer,
}

#[derive(Clone, Debug)]
pub struct Crossing {
    pub kind: CrossingKind,
    pub span: Span,
    /// The unit that the bound must start at for it to see whole groups, if any will do.
    pub unit: Option<Unit>,
    /// What its groups share.
    pub terms: Vec<Term>,
    /// Its result plainly changes with the rows that are cut.
    pub is_direct: bool,
    /// No union lies before it, so the rows of an entity at the filter are all of its rows.
    pub has_one_branch: bool,
    /// For a ranking or a dedup that keeps the greatest row of each group, what it compares first.
    pub latest_by: Option<Term>,
    /// For a ranking that keeps no ties.
    pub order: Option<Order>,
}

/// A ranking's ORDER BY.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Order {
    pub last: Span,
    pub has_one_term: bool,
    /// A term tells the filtered times apart.
    pub has_subject: bool,
}

#[derive(Default)]
pub struct Slice {
    pub crossings: Vec<Crossing>,
    pub obstacle: Option<Fact>,
    /// The rows only pick entities, whose rows are then all read.
    pub picks_entities: bool,
}

struct Walk<'w> {
    query: &'w Query<'w>,
    cut: Cut<'w>,
    subject: Vec<Origin>,
    /// Other values that a join makes equal to a period of the subject.
    equals: Vec<(Origin, Unit)>,
    /// Values of which the rows so far are all there are.
    whole: Vec<Value>,
    is_direct: bool,
    has_one_branch: bool,
    slice: Slice,
}

pub fn slice(query: &Query, cut: Cut, sink: &Sink) -> Slice {
    let plan = query.plan;
    let subject = cut.subject.map(|subject| lineage::origins(query, subject)).unwrap_or_default();
    let (equals, whole, slice) = Default::default();
    let mut walk = Walk { query, cut, subject, equals, whole, is_direct: true, has_one_branch: true, slice };
    match plan.rel(cut.node) {
        Rel::Join { kind: JoinKind::Inner, on, .. } => walk.equate(on),
        Rel::Join { .. } => walk.stop(Fact::contradicted(Evidence::FilteredOuterSide).at(cut.span)),
        _ => walk.equate_below(cut.node),
    }
    let mut child = cut.node;
    for node in plan.above(cut.node) {
        match plan.node(node).subqueries.contains(&child) {
            true => walk.out_of_subquery(node, child),
            false => walk.through(node, child),
        }
        child = node;
    }
    walk.sink(sink);
    walk.slice
}

impl Walk<'_> {
    fn stop(&mut self, obstacle: Fact) {
        self.slice.obstacle = Some(self.slice.obstacle.take().map_or(obstacle.clone(), |first| first.and(obstacle)));
    }

    fn through(&mut self, node: RelId, from: RelId) {
        let (plan, span) = (self.query.plan, self.query.plan.node(node).span);
        match plan.rel(node) {
            Rel::Scan { .. } | Rel::Values { .. } | Rel::Project { .. } | Rel::Expand { .. } => {}
            Rel::Filter { conditions, .. } => self.equate(conditions),
            Rel::Join { kind, left, right, on, .. } => {
                let (is_padded, other) =
                    if from == *left { (kind.pads_left(), *right) } else { (kind.pads_right(), *left) };
                let has_sibling = || self.cut.siblings.len() > self.subject.len() && !plan.node(other).is_bookkeeping;
                self.is_direct &= !has_sibling();
                match kind {
                    _ if is_padded => self.beside_sibling(on, span),
                    JoinKind::Inner => self.equate(on),
                    JoinKind::Left | JoinKind::Right | JoinKind::Full | JoinKind::AtMostOne => {}
                }
            }
            // Each row that these give is right, whichever others they see.
            Rel::Distinct { columns, .. } => {
                self.note_whole(columns.named.iter().map(|named| named.term).collect(), columns.rest.is_none())
            }
            Rel::Aggregate { groups, calls, .. } if calls.is_empty() => self.note_whole(groups.clone(), true),
            Rel::Aggregate { groups, calls, .. } => self.aggregate(groups, calls),
            Rel::Window { calls, .. } => {
                for call in calls
                    .iter()
                    .filter(|call| lineage::is_used(self.query, **call))
                    .filter_map(|call| plan.scalar(*call))
                {
                    match &call.op {
                        Op::Window(_, over) if over.is_own_row => {}
                        Op::Window(_, over) => {
                            self.cross(CrossingKind::Window, call.span, over.partition.clone(), None)
                        }
                        _ => self.stop(Fact::unknown(Evidence::Unreadable(plan.quote(call.span))).at(call.span)),
                    }
                }
            }
            Rel::TopK { top, .. } => self.ranking(top),
            Rel::Union { .. } => self.has_one_branch = false,
            Rel::Limit { .. } => self.stop(Fact::contradicted(Evidence::Limit(plan.quote(span))).at(span)),
            Rel::Except { .. } | Rel::Opaque { .. } => {
                self.stop(Fact::unknown(Evidence::MayLookAcross(plan.quote(span))).at(span))
            }
        }
    }

    fn note_whole(&mut self, terms: Vec<Term>, is_complete: bool) {
        if let ([only], true) = (&terms[..], is_complete) {
            self.whole.push(self.query.plan.value(*only));
        }
    }

    /// The joins below a filter hold for its rows too.
    fn equate_below(&mut self, node: RelId) {
        match self.query.plan.rel(node) {
            Rel::Filter { input, conditions: on, .. } | Rel::Join { kind: JoinKind::Inner, left: input, on, .. } => {
                self.equate(on);
                self.equate_below(*input);
            }
            Rel::Join { kind: JoinKind::Left, left, .. } => self.equate_below(*left),
            _ => {}
        }
    }

    fn equalities(&self, conditions: &[Term]) -> Vec<(Term, Term)> {
        let equal = conditions
            .iter()
            .filter_map(|condition| self.query.plan.scalar(*condition))
            .filter(|test| matches!(test.op, Op::Binary(Operator::Equal)));
        equal.flat_map(|test| [(test.args[0], test.args[1]), (test.args[1], test.args[0])]).collect()
    }

    fn equate(&mut self, conditions: &[Term]) {
        for (ours, theirs) in self.equalities(conditions) {
            if self.whole.contains(&self.query.plan.value(ours)) {
                self.whole.push(self.query.plan.value(theirs));
                self.slice.picks_entities = true;
            }
            if let (Some(unit), [other]) =
                (self.unit_in(&lineage::origins(self.query, ours), false), &lineage::origins(self.query, theirs)[..])
            {
                self.equals.push((*other, unit));
            }
        }
    }

    /// On the outer side of a join, cut rows are whole if the other side has the same filter, and the join is on their periods.
    fn beside_sibling(&mut self, on: &[Term], span: Span) {
        let is_partner = |(ours, theirs): &(Term, Term)| {
            let unit = self.unit_in(&lineage::origins(self.query, *ours), false)?;
            let is_sibling = |origin: &Origin| {
                origin.unit == unit && self.cut.siblings.contains(&origin.value) && !self.is_subject(origin)
            };
            lineage::origins(self.query, *theirs).iter().all(is_sibling).then_some(*ours)
        };
        match self.equalities(on).iter().find_map(is_partner).filter(|_| self.cut.is_lower_bound) {
            Some(period) => self.cross(CrossingKind::Partner, span, vec![period], None),
            None => {
                let joined = self.equalities(on).into_iter().map(|(ours, _)| ours).collect();
                self.push(CrossingKind::Outer, span, joined, None);
            }
        }
    }

    /// Cut rows may choose entities for `entity in (select ...)`. The rows of each chosen one are then whole.
    fn out_of_subquery(&mut self, reader: RelId, root: RelId) {
        let plan = self.query.plan;
        let is_it = |term: Term| matches!(plan.written(term), Some(subquery) if matches!(subquery.op, Op::Subquery { root: own, .. } if own == root));
        let conditions = if let Rel::Filter { conditions, .. } = plan.rel(reader) { &conditions[..] } else { &[] };
        let mut tests =
            conditions.iter().flat_map(|condition| plan.disjuncts(*condition)).filter_map(|test| plan.written(test));
        let Some(test) = tests.find(|test| matches!(test.op, Op::In) && is_it(test.args[1])) else {
            let span = plan.node(root).span;
            return self.stop(Fact::unknown(Evidence::PartialSubquery(plan.quote(span))).at(span));
        };
        let picked = test.args[0];
        // `(a, b) in (...)` picks by both together, and so makes neither whole.
        let is_list = plan.written(picked).is_some_and(|list| matches!(list.op, Op::Pure) && list.args.len() > 1);
        self.whole = vec![plan.value(picked)];
        (self.subject, self.equals, self.slice.picks_entities, self.is_direct) =
            (Vec::new(), Vec::new(), true, self.is_direct && !is_list);
        self.slice.crossings.iter_mut().for_each(|crossing| crossing.is_direct = false);
        self.equate_below(reader);
    }

    fn is_subject(&self, origin: &Origin) -> bool {
        self.subject.iter().any(|subject| subject.value == origin.value)
    }

    /// The unit that a value cuts the subject to, if it is the subject in every branch that can share its groups.
    fn unit_in(&self, origins: &[Origin], is_tagged: bool) -> Option<Unit> {
        unit_of(&self.subject, origins, self.cut, is_tagged).or_else(|| {
            let [only] = origins else { return None };
            let (_, unit) =
                self.equals.iter().find(|(equal, _)| equal.value == only.value && only.unit.covers(equal.unit))?;
            Some(only.unit.max(*unit))
                .filter(|longer| longer.covers(*unit) && longer.covers(only.unit) && self.cut.is_lower_bound)
        })
    }

    /// The shortest unit that a bound must start at for the groups of these terms to be whole.
    fn unit(&self, terms: &[(Term, Unit)]) -> Option<Unit> {
        let query = self.query;
        let is_whole = |(term, unit): &(Term, Unit)| {
            let is_listed = |value: Value| self.whole.contains(&value);
            *unit == Unit::Instant
                && (is_listed(query.plan.value(*term))
                    || lineage::leaves(query, *term)
                        .iter()
                        .any(|leaf| leaf.unit == Unit::Instant && is_listed(leaf.value)))
        };
        if self.has_one_branch && !self.whole.is_empty() && terms.iter().any(is_whole) {
            return Some(Unit::Instant);
        }
        let is_tagged = !self.has_one_branch && terms.iter().any(|(term, _)| has_distinct_tags(query, *term));
        let cut_to = |origins: Vec<Origin>, unit: Unit| -> Option<Vec<Origin>> {
            origins
                .into_iter()
                .map(|origin| {
                    (unit.covers(origin.unit) || origin.unit.covers(unit))
                        .then(|| Origin { unit: origin.unit.max(unit), ..origin })
                })
                .collect()
        };
        let plainly = |(term, unit): &(Term, Unit)| {
            let whole = self.unit_in(&cut_to(lineage::origins(query, *term), *unit)?, is_tagged);
            // A hash stands for its parts.
            let in_parts = || {
                let parts = lineage::leaves(query, *term)
                    .into_iter()
                    .filter(|_| *unit == Unit::Instant && (self.has_one_branch || is_tagged));
                parts.filter_map(|part| self.unit_in(&[part], is_tagged)).min()
            };
            whole.or_else(in_parts)
        };
        let upstream = || {
            let subject = lineage::deep_origins(query, self.cut.subject.filter(|_| !self.subject.is_empty())?);
            terms
                .iter()
                .filter_map(|(term, unit)| {
                    unit_of(&subject, &cut_to(lineage::deep_origins(query, *term), *unit)?, self.cut, is_tagged)
                })
                .min()
        };
        terms
            .iter()
            .filter_map(plainly)
            .min()
            .or_else(upstream)
            .or_else(|| self.names_one_row(terms).then_some(Unit::Instant))
    }

    /// Whether the terms hold a key of the table that the subject comes from, so that a group has one value of it.
    fn names_one_row(&self, terms: &[(Term, Unit)]) -> bool {
        let [subject] = self.subject[..] else { return false };
        let exact: Vec<Term> = terms.iter().filter(|(_, unit)| *unit == Unit::Instant).map(|(term, _)| *term).collect();
        self.has_one_branch
            && lineage::input(self.query, subject.term)
                .is_some_and(|(scan, ..)| keys::keyed_at(self.query, scan, &exact).rows >= Rows::OneByConfig)
    }

    fn cross(&mut self, kind: CrossingKind, span: Span, terms: Vec<Term>, latest: Option<Unit>) {
        let unit = self.unit(&terms.iter().map(|term| (*term, Unit::Instant)).collect::<Vec<_>>());
        self.push(kind, span, terms, unit.into_iter().chain(latest).min());
    }

    fn push(&mut self, kind: CrossingKind, span: Span, terms: Vec<Term>, unit: Option<Unit>) {
        let (is_direct, has_one_branch) = (self.is_direct, self.has_one_branch);
        self.slice.crossings.push(Crossing {
            kind,
            span,
            unit,
            terms,
            is_direct,
            has_one_branch,
            latest_by: None,
            order: None,
        });
    }

    /// If the greatest of these values is that of a group's latest row, the unit in which they tell rows apart.
    fn latest(&self, term: Term) -> Option<Unit> {
        let origins = lineage::through_maxima(self.query, lineage::origins(self.query, term));
        unit_of(&self.subject, &origins, self.cut, false).filter(|_| self.cut.is_lower_bound)
    }

    fn aggregate(&mut self, groups: &[Term], calls: &[Term]) {
        let (query, plan) = (self.query, self.query.plan);
        let used: Vec<_> =
            calls.iter().filter(|call| lineage::is_used(query, **call)).filter_map(|call| plan.scalar(*call)).collect();
        let of_latest = |call: &crate::relational::Scalar| match (call.function()?.name, call.role()?, &call.args[..]) {
            (_, Role::Max, [time]) => self.latest(*time),
            (name, Role::Pick, [_, time]) if name.contains("max") && !query.warehouse.max_by_skips_nulls => {
                self.latest(*time)
            }
            _ => None,
        };
        let scans: Vec<RelId> =
            self.subject.iter().filter_map(|origin| Some(lineage::input(query, origin.term)?.0)).collect();
        let is_of_lookup = |call: &crate::relational::Scalar| {
            let mut inputs = lineage::sources(query, call.args.iter().copied())
                .into_iter()
                .filter_map(|term| lineage::input(query, term));
            matches!(call.role(), Some(Role::Max | Role::Min | Role::Pick))
                && !scans.is_empty()
                && inputs.all(|(scan, ..)| !scans.contains(&scan))
        };
        let latest: Option<Vec<Unit>> = used.iter().map(|call| of_latest(call)).collect();
        // `any_value` is for a value that all rows of a group share.
        let partial = used.iter().find(|call| {
            of_latest(call).is_none()
                && !is_of_lookup(call)
                && !(call.role() == Some(Role::Pick) && call.args.len() == 1)
        });
        let Some(span) = partial.or(used.first()).map(|call| call.span) else { return };
        let is_plainly_partial = partial.is_some();
        match latest.and_then(|units| units.into_iter().max()) {
            Some(unit) => self.cross(CrossingKind::KeepLatest, span, groups.to_vec(), Some(unit)),
            None => self.cross(CrossingKind::Aggregate, span, groups.to_vec(), None),
        }
        self.slice.crossings.last_mut().into_iter().for_each(|crossing| crossing.is_direct &= is_plainly_partial);
    }

    fn ranking(&mut self, top: &Top) {
        // `case when ts is null then 1 else 0 end` only puts NULLs last.
        let sorts_nulls = |term: Term| {
            let first = self
                .query
                .plan
                .scalar(term)
                .filter(|case| matches!(case.op, Op::Case { .. }))
                .map_or(term, |case| case.args[0]);
            self.query
                .plan
                .scalar(first)
                .is_some_and(|test| matches!(test.op, Op::IsNull { .. }) && self.latest(test.args[0]).is_some())
        };
        let first = top.order.iter().find(|sort| !sorts_nulls(sort.term));
        let latest =
            first.filter(|first| first.is_descending && top.is_first).and_then(|first| self.latest(first.term));
        let kind = if latest.is_some() { CrossingKind::KeepLatest } else { CrossingKind::Ranking };
        self.cross(kind, top.span, top.partition.clone(), latest);
        let has_subject = top.order.iter().any(|sort| self.latest(sort.term) == Some(Unit::Instant));
        if let Some(crossing) = self.slice.crossings.last_mut().filter(|_| !top.keeps_ties) {
            crossing.latest_by = first.filter(|first| first.is_descending && top.is_first).map(|first| first.term);
            crossing.order =
                top.order.last().map(|last| Order { last: last.span, has_one_term: top.order.len() == 1, has_subject });
        }
    }

    fn sink(&mut self, sink: &Sink) {
        let span = self.cut.span;
        match sink {
            Sink::Replaces(columns) => {
                let unit = self.unit(columns);
                self.push(CrossingKind::Replacement, span, columns.iter().map(|(term, _)| *term).collect(), unit);
            }
            Sink::KeepsLatest { key, order } => {
                let latest = order.and_then(|order| self.latest(order));
                self.cross(
                    if latest.is_some() { CrossingKind::KeepLatest } else { CrossingKind::Dedup },
                    span,
                    key.clone(),
                    latest,
                );
                self.slice.crossings.last_mut().into_iter().for_each(|crossing| crossing.latest_by = *order);
            }
            Sink::None => {}
        }
    }
}

fn unit_of(subject: &[Origin], origins: &[Origin], cut: Cut, is_tagged: bool) -> Option<Unit> {
    let is_ours = |origin: &&Origin| subject.iter().any(|subject| subject.value == origin.value);
    let ours = origins.iter().filter(is_ours);
    let is_whole = subject.iter().all(|subject| origins.iter().any(|origin| origin.value == subject.value))
        && (is_tagged || origins.iter().all(|origin| cut.siblings.contains(&origin.value) || is_ours(&origin)));
    let unit = ours.map(|origin| origin.unit).max().filter(|_| is_whole)?;
    // A finer value than the subject lies within one of the subject's periods.
    match subject.iter().all(|subject| subject.unit.covers(unit)) {
        true => Some(unit),
        false => (cut.is_lower_bound && subject.iter().all(|subject| unit.covers(subject.unit))).then_some(unit),
    }
}

/// Whether a term has another constant in each branch of its union, so that no group spans two.
pub fn has_distinct_tags(query: &Query, term: Term) -> bool {
    match query.definition(term) {
        Definition::Branches(_, branches) => {
            let tags: Option<FxHashSet<_>> = branches.iter().map(|branch| lineage::tag(query, (*branch)?)).collect();
            tags.is_some_and(|tags| tags.len() == branches.len())
        }
        Definition::Computed(scalar) => {
            lineage::parts(query, scalar).iter().any(|part| has_distinct_tags(query, *part))
        }
        _ => false,
    }
}
