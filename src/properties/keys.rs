//! Whether two rows can share some values.
//!
//! The question goes down the plan with all that the two rows are [known](Known) to share. Each operator either
//! answers it, or passes it on to its inputs.

use super::known::Known;
use super::volatility::{Volatility, volatility};
use super::{Evidence, Query, lineage};
use crate::model::Relation;
use crate::relational::{Definition, JoinKind, Op, Rel, RelId, Role, Schema, SourceId, Term, Top};
use crate::sql::{Name, Span};
use rustc_hash::FxHashSet;
use std::sync::Arc;

/// How many rows a key has, ordered from the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rows {
    /// The SQL makes several.
    Several,
    /// An aggregate has other terms, which may or may not depend on the key.
    Grouped,
    /// A test, a config or a tag speaks of a finer grain.
    Finer,
    /// A step may multiply them.
    Doubtful,
    /// As many as its input has.
    AsInput,
    /// One, if an upstream model's `unique_key` is kept to.
    OneByConfig,
    OneByTest,
    One,
}

#[derive(Clone, Debug)]
pub struct Keyed {
    pub rows: Rows,
    pub evidence: Evidence,
    pub at: Option<Span>,
    /// The columns that tell the rows of a key apart, and the terms beside them that are in the key.
    pub missing: Vec<Name>,
    pub beside: Vec<Name>,
    /// The rows are the groups of an aggregate.
    pub is_aggregated: bool,
    /// The tables that the rows come from and that may repeat the key, each with the key's columns there.
    pub inputs: Vec<(Relation, Vec<Name>)>,
}

impl Keyed {
    pub fn new(rows: Rows, evidence: Evidence) -> Self {
        Self {
            rows,
            evidence,
            at: None,
            missing: Vec::new(),
            beside: Vec::new(),
            is_aggregated: false,
            inputs: Vec::new(),
        }
    }

    pub fn is_one(&self) -> bool {
        self.rows >= Rows::OneByConfig
    }

    fn at(self, span: Span) -> Self {
        Self { at: Some(span), ..self }
    }

    /// The worse of two, with the inputs of both.
    pub fn and(self, other: Self) -> Self {
        let (mut worse, better) = if other.rows < self.rows { (other, self) } else { (self, other) };
        worse.inputs.extend(better.inputs);
        Self { is_aggregated: worse.is_aggregated || better.is_aggregated, ..worse }
    }
}

/// Of the output.
pub fn keyed(query: &Query, key: &[Term]) -> Keyed {
    keyed_at(query, query.plan.root(), key)
}

pub fn keyed_at(query: &Query, node: RelId, key: &[Term]) -> Keyed {
    rows(query, node, Known::of(query, key.iter().copied()))
}

/// A test of whether two output rows that share some values share another.
pub fn settled_by<'s>(query: &'s Query, terms: &[Term]) -> impl Fn(Term) -> bool + use<'s> {
    let mut known = Known::of(query, terms.iter().copied());
    let mut waiting = vec![query.plan.root()];
    while let Some(node) = waiting.pop() {
        match query.plan.rel(node) {
            Rel::Filter { conditions, .. } | Rel::Join { kind: JoinKind::Inner, on: conditions, .. } => {
                known.assume(query, conditions)
            }
            Rel::Union { .. } | Rel::Except { .. } | Rel::Opaque { .. } => continue,
            _ => {}
        }
        waiting.extend(query.plan.rel(node).inputs());
    }
    move |term| known.has(query, term) || is_settled_in_branches(query, &known, term)
}

/// Each branch has the same way to make it from the known columns.
fn is_settled_in_branches(query: &Query, known: &Known, term: Term) -> bool {
    let (Term::Column(source, _), Definition::Branches(_, wanted)) = (query.plan.bare(term), query.definition(term))
    else {
        return false;
    };
    let columns = columns_in_branches(query, source, known);
    wanted.iter().enumerate().all(|(place, wanted)| {
        let own = Known::of(query, columns.iter().filter_map(|column| column[place]));
        wanted.is_some_and(|wanted| {
            own.has(query, wanted) && lineage::tag(query, wanted).is_none_or(|_| query.plan.literal(wanted).is_none())
        })
    })
}

fn rows(query: &Query, node: RelId, mut known: Known) -> Keyed {
    let (plan, span) = (query.plan, query.plan.node(node).span);
    let doubtful = |evidence: fn(String) -> Evidence| Keyed::new(Rows::Doubtful, evidence(plan.quote(span))).at(span);
    if !query.may_step() {
        return doubtful(Evidence::Unreadable);
    }
    match plan.rel(node) {
        Rel::Scan { relation, source } => {
            let columns = known.columns_of(*source);
            let found = query.tables.keyed(relation, &columns);
            let mut found =
                found.unwrap_or_else(|| Keyed::new(Rows::AsInput, Evidence::MayRepeat(relation.to_string()))).at(span);
            found
                .inputs
                .extend((found.rows == Rows::AsInput || !found.inputs.is_empty()).then(|| (relation.clone(), columns)));
            found
        }
        Rel::Values { is_single: true } | Rel::Limit { is_single: true, .. } => {
            Keyed::new(Rows::One, Evidence::SingleRow)
        }
        Rel::Filter { conditions, .. } if conditions.iter().any(|condition| is_false(query, *condition)) => {
            Keyed::new(Rows::One, Evidence::NoRows)
        }
        Rel::Values { is_single: false } | Rel::Opaque { .. } => doubtful(Evidence::Unreadable),
        Rel::Project { input, .. } | Rel::Limit { input, .. } => rows(query, *input, known),
        Rel::Filter { input, conditions, .. } => {
            assume_filter(query, *input, conditions, &mut known);
            rows(query, *input, known)
        }
        Rel::Join { .. } => joined(query, node, known),
        Rel::Aggregate { groups, .. } if groups.is_empty() => Keyed::new(Rows::One, Evidence::SingleRow),
        Rel::Aggregate { input, groups, calls } => {
            let found = grouped(query, *input, groups, calls.is_empty(), known);
            Keyed { is_aggregated: found.is_aggregated || !calls.is_empty(), at: found.at.or(Some(span)), ..found }
        }
        Rel::Distinct { input, columns } if columns.rest.is_some() => rows(query, *input, known),
        Rel::Distinct { input, columns } => {
            let terms: Vec<Term> = columns.named.iter().map(|named| named.term).collect();
            grouped(query, *input, &terms, true, known)
        }
        Rel::Window { input, calls } => windowed(query, *input, calls, known),
        Rel::TopK { input, top } => ranked(query, *input, top, known),
        Rel::Expand { input, call, source } => expanded(query, node, *input, (*call, *source), known),
        Rel::Union { branches, source, .. } => united(query, branches, *source, &known).at(span),
        Rel::Except { .. } => doubtful(Evidence::Unreadable),
    }
}

/// Whether a condition that is never true leaves a node without rows.
pub fn gives_no_rows(query: &Query, node: RelId) -> bool {
    match query.plan.rel(node) {
        Rel::Filter { conditions, .. } if conditions.iter().any(|condition| is_false(query, *condition)) => true,
        Rel::Filter { input, .. }
        | Rel::Project { input, .. }
        | Rel::Distinct { input, .. }
        | Rel::Limit { input, .. } => gives_no_rows(query, *input),
        _ => false,
    }
}

/// `false`, NULL, or two different literals that are said to be equal.
fn is_false(query: &Query, condition: Term) -> bool {
    let Some(scalar) = query.plan.scalar(condition) else { return false };
    let number = |term: Term| query.plan.literal(term)?.1.parse::<i64>().ok();
    match (&scalar.op, &scalar.args[..]) {
        (Op::Literal(literal), _) => {
            *literal == crate::relational::Literal::Null || query.plan.text(scalar.span).eq_ignore_ascii_case("false")
        }
        (Op::Binary(crate::sql::Operator::Equal), [left, right]) => {
            number(*left).zip(number(*right)).is_some_and(|(left, right)| left != right)
        }
        _ => false,
    }
}

fn names(query: &Query, terms: impl Iterator<Item = Term>) -> Vec<Name> {
    let output = |term: Term| {
        query
            .plan
            .output
            .named
            .iter()
            .find(|named| query.plan.value(named.term) == query.plan.value(term))
            .map(|named| named.name)
    };
    terms
        .map(|term| {
            output(term)
                .or_else(|| lineage::name(query, term))
                .unwrap_or_else(|| Name::new(&query.plan.quote_term(term)))
        })
        .collect()
}

/// With `is_distinct` it only removes copies.
fn grouped(query: &Query, input: RelId, groups: &[Term], is_distinct: bool, mut known: Known) -> Keyed {
    assume_below(query, input, &mut known);
    let others: Vec<Term> = groups.iter().copied().filter(|term| !known.has(query, *term)).collect();
    if others.is_empty() {
        return Keyed::new(Rows::One, if is_distinct { Evidence::DistinctKey } else { Evidence::GroupedByKey });
    }
    let others = without_looked_up(query, input, others, &mut known);
    if others.is_empty() {
        return Keyed::new(Rows::OneByTest, Evidence::GroupedByKey);
    }
    let below = rows(query, input, known.clone());
    if below.is_one() || is_distinct {
        return below;
    }
    let mut untouched = known.untouched(query, &others);
    // An unknown function may be made of the key alone.
    untouched.retain(|term| !matches!(volatility(query, *term), Volatility::Unknown(_)));
    // GROUP BY ALL also lists what is computed from other terms, which tells no more rows apart.
    let is_plain = |term: &Term| query.plan.scalar(*term).is_none();
    if untouched.iter().any(is_plain) {
        let by_columns = Known::of(query, groups.iter().copied().filter(is_plain));
        untouched.retain(|term| is_plain(term) || !by_columns.has(query, *term));
    }
    let missing = names(query, (if untouched.is_empty() { &others } else { &untouched }).iter().copied());
    let evidence = Evidence::GroupedByOthers(listed(&missing));
    let beside = names(query, groups.iter().copied().filter(|term| !others.contains(term)));
    Keyed { missing, beside, ..Keyed::new(if untouched.is_empty() { Rows::Grouped } else { Rows::Several }, evidence) }
}

pub fn listed(names: &[Name]) -> String {
    crate::jinja::shorten(&names.iter().map(|name| &**name).collect::<Vec<_>>().join(", "))
}

/// A ranking within finer groups leaves a row of each, so its condition narrows nothing for the key.
fn assume_filter(query: &Query, input: RelId, conditions: &[Term], known: &mut Known) {
    let plan = query.plan;
    let is_on_place = |condition: Term| {
        let first = plan.scalar(condition).and_then(|test| plan.scalar(*test.args.first()?));
        first.is_some_and(|call| matches!(call.op, Op::Window(..)))
    };
    let ranks_finer = |condition: Term| {
        plan.below(input).any(|(_, node)| {
            matches!(&node.rel, Rel::TopK { top, .. } if top.condition == Some(condition)
                && top.partition.iter().any(|term| !known.has(query, *term)))
        })
    };
    let narrowing: Vec<Term> =
        conditions.iter().copied().filter(|condition| !is_on_place(*condition) || !ranks_finer(*condition)).collect();
    known.assume(query, &narrowing);
}

/// Takes in the conditions that hold for all rows of a node, and the terms of its windows.
fn assume_below(query: &Query, node: RelId, known: &mut Known) {
    match query.plan.rel(node) {
        Rel::Filter { input, conditions, .. } => {
            assume_filter(query, *input, conditions, known);
            assume_below(query, *input, known);
        }
        Rel::Join { kind: JoinKind::Inner, left, right, on, .. } => {
            known.assume(query, on);
            [left, right].into_iter().for_each(|side| assume_below(query, *side, known));
        }
        Rel::Join { kind: JoinKind::Left | JoinKind::AtMostOne, left: input, .. }
        | Rel::Project { input, .. }
        | Rel::Window { input, .. }
        | Rel::TopK { input, .. }
        | Rel::Distinct { input, .. }
        | Rel::Aggregate { input, .. }
        | Rel::Expand { input, .. } => assume_below(query, *input, known),
        _ => {}
    }
}

/// Leaves out the terms that come from a joined table of which the key settles a row, such as a customer's name.
fn without_looked_up(query: &Query, input: RelId, mut terms: Vec<Term>, known: &mut Known) -> Vec<Term> {
    let mut node = input;
    while let Rel::Filter { input, .. } | Rel::Project { input, .. } = query.plan.rel(node) {
        node = *input;
    }
    for side in sides(query, node, known) {
        let mut there = known.clone();
        there.assume(query, side.on);
        if !matches!(query.plan.rel(side.node), Rel::Join { .. }) && rows(query, side.node, there).is_one() {
            known.settle(query, side.node);
        }
    }
    terms.retain(|term| !known.has(query, *term));
    terms
}

fn windowed(query: &Query, input: RelId, calls: &[Term], mut known: Known) -> Keyed {
    assume_below(query, input, &mut known);
    let on_key = calls.iter().filter_map(|call| {
        let scalar = query.plan.scalar(*call)?;
        let Op::Window(_, over) = &scalar.op else { return None };
        (!over.is_own_row && over.partition.iter().all(|term| known.has(query, *term))).then_some((*call, scalar, over))
    });
    let on_key: Vec<_> = on_key.collect();
    if on_key.iter().any(|(call, scalar, _)| scalar.role() == Some(Role::RowNumber) && known.has(query, *call)) {
        return Keyed::new(Rows::One, Evidence::RankedByKey);
    }
    // A window over the rows of each key is of no use unless there are several.
    let is_whole_key = |partition: &[Term]| {
        let theirs = Known::of(query, partition.iter().copied());
        !partition.is_empty()
            && query.plan.below(input).all(|(_, node)| match node.rel {
                Rel::Scan { source, .. } => {
                    known.columns_of(source).into_iter().all(|name| theirs.has(query, Term::Column(source, name)))
                }
                Rel::Union { .. } | Rel::Expand { .. } | Rel::Opaque { .. } => false,
                _ => true,
            })
    };
    let shown = on_key.iter().find(|(call, _, over)| is_whole_key(&over.partition) && lineage::is_used(query, *call));
    let shown =
        shown.map(|(_, scalar, _)| (scalar.span, scalar.role(), known.untouched(query, calls).len() == calls.len()));
    match (rows(query, input, known), shown) {
        (below, Some((span, role, is_untouched))) if !below.is_one() => {
            let rows = if is_untouched && !matches!(role, Some(Role::RowNumber | Role::Rank)) {
                Rows::Several
            } else {
                Rows::Finer
            };
            below.and(Keyed::new(rows, Evidence::WindowOnKey(query.plan.quote(span))).at(span))
        }
        (below, _) => below,
    }
}

fn ranked(query: &Query, input: RelId, top: &Top, mut known: Known) -> Keyed {
    assume_below(query, input, &mut known);
    let others: Vec<Term> = top.partition.iter().copied().filter(|term| !known.has(query, *term)).collect();
    // Rows with a NULL there have no key, and so share none.
    let is_of_key =
        |tested: Term| matches!(top.partition[..], [only] if query.plan.value(only) == query.plan.value(tested));
    let keeps_one = top.is_first && !top.keeps_ties && top.or_null.is_none_or(is_of_key);
    let has_place = query.plan.scalars().any(|(term, scalar)| {
        scalar.span == top.span && scalar.role() == Some(Role::RowNumber) && known.has(query, term)
    });
    if others.is_empty() && (keeps_one || !top.is_first && has_place) {
        return Keyed::new(Rows::One, Evidence::RankedByKey).at(top.span);
    }
    if others.is_empty() && top.is_first {
        top.order.iter().for_each(|sort| known.add(query, sort.term));
    }
    let below = rows(query, input, known);
    let missing = names(query, others.into_iter());
    let (rows, evidence) = match &missing[..] {
        _ if below.is_one() => return below,
        [] if top.keeps_ties && top.is_first => (Rows::Doubtful, Evidence::KeepsSeveral(query.plan.quote(top.span))),
        [] => (Rows::Finer, Evidence::KeepsSeveral(query.plan.quote(top.span))),
        _ => (Rows::Finer, Evidence::RankedByOthers(listed(&missing))),
    };
    Keyed { missing, ..Keyed::new(rows, evidence).at(top.span) }.and(below)
}

fn expanded(query: &Query, node: RelId, input: RelId, (call, source): (Term, Option<SourceId>), known: Known) -> Keyed {
    let span = query.plan.node(node).span;
    let is_known = query.plan.scalar(call).is_some_and(|call| {
        !matches!(call.op, Op::Opaque) && call.function().is_none_or(|function| function.entry().is_some())
    });
    let elements: Vec<Term> = match source {
        Some(source) => query
            .plan
            .scalars()
            .flat_map(|(_, scalar)| &scalar.args)
            .copied()
            .filter(|term| matches!(term, Term::Column(own, _) if *own == source))
            .collect(),
        None => vec![call],
    };
    let has_element =
        source.is_some_and(|source| !known.columns_of(source).is_empty()) || known.has(query, call) && source.is_none();
    let is_narrowed = has_element || known.untouched(query, &elements).len() < elements.len();
    let quoted = query.plan.quote(span);
    let own = match is_known {
        true if !is_narrowed && !matches!(query.plan.rel(input), Rel::Values { .. }) => {
            Keyed::new(Rows::Several, Evidence::FansOut(quoted))
        }
        true => Keyed::new(Rows::Doubtful, Evidence::MayFanOut(quoted)),
        false => Keyed::new(Rows::Doubtful, Evidence::UnknownRows(quoted)),
    };
    own.at(span).and(rows(query, input, known))
}

/// One table of a chain of joins.
struct Side<'s> {
    node: RelId,
    /// For the right of a left join, its conditions.
    on: &'s [Term],
    join: Option<JoinKind>,
    span: Span,
}

/// The tables of a chain of inner and left joins. The conditions of the inner ones go into `known`.
fn sides<'s>(query: &Query<'s>, mut node: RelId, known: &mut Known) -> Vec<Side<'s>> {
    let mut sides = Vec::new();
    while let Rel::Join {
        kind: kind @ (JoinKind::Inner | JoinKind::Left | JoinKind::AtMostOne), left, right, on, ..
    } = query.plan.rel(node)
    {
        if *kind == JoinKind::Inner {
            known.assume(query, on);
        }
        let on = if *kind == JoinKind::Inner { &[][..] } else { on };
        sides.push(Side { node: *right, on, join: Some(*kind), span: query.plan.node(node).span });
        node = *left;
    }
    sides.push(Side { node, on: &[], join: None, span: query.plan.node(node).span });
    sides.reverse();
    sides
}

fn joined(query: &Query, node: RelId, mut known: Known) -> Keyed {
    if let Rel::Join { kind: kind @ (JoinKind::Right | JoinKind::Full), left, right, on, .. } = query.plan.rel(node) {
        return outer_joined(query, node, (*kind, *left, *right, on), known);
    }
    let mut open = sides(query, node, &mut known);
    let ask = |side: &Side, known: &Known| {
        let mut there = known.clone();
        there.assume(query, side.on);
        match side.join {
            Some(JoinKind::AtMostOne) => Keyed::new(Rows::One, Evidence::SingleRow),
            _ => rows(query, side.node, there),
        }
    };
    let (mut found, mut has_driver) = (None::<Keyed>, false);
    while !open.is_empty() {
        // The right of a left join can be asked only once the tables before it are settled.
        let mut asked: Vec<(usize, Keyed)> = Vec::new();
        for (place, side) in
            open.iter().enumerate().filter(|(place, side)| *place == 0 || side.join == Some(JoinKind::Inner))
        {
            asked.push((place, ask(side, &known)));
            if asked.last().is_some_and(|(_, keyed)| keyed.is_one()) {
                break;
            }
        }
        let holds_key = |keyed: &Keyed| keyed.inputs.iter().any(|(_, columns)| !columns.is_empty());
        let best = asked.into_iter().min_by_key(|(_, keyed)| (!keyed.is_one(), has_driver || !holds_key(keyed)));
        let Some((place, mut keyed)) = best else { break };
        let side = open.remove(place);
        if !keyed.is_one() && (has_driver || side.join == Some(JoinKind::Left)) {
            let table = query.plan.quote(side.span);
            // The key may come from this side, and so name its rows.
            let (rows, evidence) = match keyed.rows {
                Rows::Several => (Rows::Several, Evidence::ToMany(table, Box::new(keyed.evidence))),
                Rows::Finer => (Rows::Finer, Evidence::ToMany(table, Box::new(keyed.evidence))),
                _ => (Rows::Doubtful, Evidence::UnprovedJoin(table)),
            };
            keyed = Keyed { rows, evidence, at: Some(side.span), inputs: Vec::new(), ..keyed };
        }
        keyed.is_aggregated &= !has_driver;
        has_driver |= !query.plan.node(side.node).is_bookkeeping;
        found = Some(match found {
            Some(found) => found.and(keyed),
            None => keyed,
        });
        known.settle(query, side.node);
    }
    found.unwrap_or_else(|| Keyed::new(Rows::One, Evidence::SingleRow))
}

/// A right join, or a full one whose key takes each joined column from whichever side has it.
fn outer_joined(
    query: &Query,
    node: RelId,
    (kind, left, right, on): (JoinKind, RelId, RelId, &[Term]),
    mut known: Known,
) -> Keyed {
    let span = query.plan.node(node).span;
    let doubt = || Keyed::new(Rows::Doubtful, Evidence::UnprovedJoin(query.plan.quote(span))).at(span);
    if kind == JoinKind::Right {
        let preserved = rows(query, right, known.clone());
        known.settle(query, right);
        known.assume(query, on);
        let matched = rows(query, left, known);
        return preserved.and(if matched.is_one() { matched } else { doubt() });
    }
    let unpadded = |term: &Term| {
        if let Definition::Padded(_, inner) = query.definition(*term) { Some(query.plan.value(inner)) } else { None }
    };
    let merges = |sides: &[Term]| {
        let mut calls =
            query.plan.scalars().filter(|(term, call)| call.role() == Some(Role::Coalesce) && known.has(query, *term));
        calls.any(|(_, call)| {
            sides.iter().all(|side| call.args.iter().filter_map(unpadded).any(|value| value == query.plan.value(*side)))
        })
    };
    let equated = on.iter().map(|condition| match query.plan.scalar(*condition) {
        Some(equal) if matches!(equal.op, Op::Binary(crate::sql::Operator::Equal)) && merges(&equal.args) => {
            Some(&equal.args)
        }
        _ => None,
    });
    let Some(equated) = equated.collect::<Option<Vec<_>>>() else { return doubt() };
    let key = Known::of(query, equated.into_iter().flatten().copied());
    let both = rows(query, left, key.clone()).and(rows(query, right, key));
    if both.is_one() { both } else { doubt() }
}

/// For each known column of a union, its term in each branch.
fn columns_in_branches(query: &Query, source: SourceId, known: &Known) -> Vec<Vec<Option<Term>>> {
    let of = |name| {
        if let Definition::Branches(_, terms) = query.definition(Term::Column(source, name)) {
            Some(terms)
        } else {
            None
        }
    };
    known.columns_of(source).into_iter().filter_map(of).collect()
}

/// The tags that a union's column has in each branch.
fn tags(query: &Query, column: &[Option<Term>]) -> Option<Vec<Name>> {
    column.iter().map(|term| lineage::tag(query, (*term)?)).collect()
}

fn united(query: &Query, branches: &[(RelId, Arc<Schema>)], source: SourceId, known: &Known) -> Keyed {
    let columns = columns_in_branches(query, source, known);
    let each = branches.iter().enumerate().map(|(place, (branch, _))| {
        rows(query, *branch, Known::of(query, columns.iter().filter_map(|column| column[place])))
    });
    let each: Vec<Keyed> = each.collect();
    let is_filled = |place: &usize| each[*place].evidence != Evidence::NoRows;
    let filled: Vec<usize> = (0..branches.len()).filter(is_filled).collect();
    let tagged: Vec<Vec<Name>> = columns.iter().filter_map(|column| tags(query, column)).collect();
    let marks: FxHashSet<Vec<Name>> =
        filled.iter().map(|place| tagged.iter().map(|tags| tags[*place]).collect()).collect();
    let all = each.into_iter().reduce(Keyed::and).unwrap_or_else(|| Keyed::new(Rows::One, Evidence::NoRows));
    if marks.len() == filled.len() {
        return all;
    }
    let is_tag = |name: &Name| match query.definition(Term::Column(source, *name)) {
        Definition::Branches(_, column) => {
            tags(query, &column).is_some_and(|tags| tags.iter().any(|tag| *tag != tags[0]))
        }
        _ => false,
    };
    let mut first = branches[0]
        .1
        .named
        .iter()
        .map(|named| named.name)
        .filter(|name| !known.has(query, Term::Column(source, *name)));
    let overlap = match first.find(is_tag) {
        Some(tag) => Keyed { missing: vec![tag], ..Keyed::new(Rows::Finer, Evidence::TaggedUnion(tag)) },
        None => Keyed::new(Rows::Doubtful, Evidence::UnionOverlaps),
    };
    overlap.and(all)
}
