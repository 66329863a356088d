//! Where a value comes from.

use super::{Query, types};
use crate::model::Relation;
use crate::relational::{Definition, Literal, Op, Rel, RelId, Role, Scalar, Term, Type, Unit, Value};
use crate::sql::{Name, Operator};
use rustc_hash::FxHashSet;

/// A column or an expression that a value is a copy of, in one branch, but for casts to a time and truncation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Origin {
    pub term: Term,
    pub value: Value,
    /// What it is cut to on the way.
    pub unit: Unit,
}

pub fn origins(query: &Query, term: Term) -> Vec<Origin> {
    let mut found = Vec::with_capacity(1);
    follow(query, term, Unit::Instant, &mut found);
    found
}

fn follow(query: &Query, term: Term, unit: Unit, found: &mut Vec<Origin>) {
    let is_padded = |side: &Term| matches!(query.definition(*side), Definition::Padded(..));
    match query.definition(term) {
        _ if !query.may_step() => {}
        // The month of a week is no period of the time itself.
        Definition::Computed(Scalar { op: Op::Truncate { unit: inner, .. }, args, .. })
            if unit.covers(*inner) || inner.covers(unit) =>
        {
            return follow(query, args[0], unit.max(*inner), found);
        }
        Definition::Computed(Scalar { op: Op::Cast { to, is_lenient: false }, args, .. }) if to.has_hours() => {
            return follow(query, args[0], unit, found);
        }
        // The two sides of a full join.
        Definition::Computed(call) if call.role() == Some(Role::Coalesce) && call.args.iter().all(is_padded) => {
            return call.args.iter().for_each(|side| follow(query, *side, unit, found));
        }
        Definition::Padded(_, inner) => return follow(query, inner, unit, found),
        Definition::Branches(_, branches) if branches.iter().all(Option::is_some) => {
            return branches.into_iter().flatten().for_each(|branch| follow(query, branch, unit, found));
        }
        Definition::Computed(_)
        | Definition::Branches(..)
        | Definition::Input(..)
        | Definition::Element(..)
        | Definition::Either(_)
        | Definition::Unknown(_) => {}
    }
    let term = query.plan.bare(term);
    found.push(Origin { term, value: query.plan.value(term), unit });
}

/// The same, where a period that an upstream model made stands for the time that it was made from.
pub fn deep_origins(query: &Query, term: Term) -> Vec<Origin> {
    let deepen = |origin: Origin| match (origin.term, query.definition(origin.term)) {
        (Term::Column(source, _), Definition::Input(_, table, name)) => {
            let (unit, time) = query.tables.period(table, name);
            let term = Term::Column(source, time.unwrap_or(name));
            let is_nested = origin.unit.covers(unit) || unit.covers(origin.unit);
            if is_nested { Origin { term, value: query.plan.value(term), unit: unit.max(origin.unit) } } else { origin }
        }
        _ => origin,
    };
    origins(query, term).into_iter().map(deepen).collect()
}

/// With the origins of `x` in place of `max(x)`.
pub fn through_maxima(query: &Query, all: Vec<Origin>) -> Vec<Origin> {
    let through = |origin: Origin| match query.plan.scalar(origin.term) {
        Some(call @ Scalar { op: Op::Aggregate(_), args, .. }) if call.role() == Some(Role::Max) && args.len() == 1 => {
            let inner = through_maxima(query, origins(query, args[0])).into_iter();
            inner.map(|inner| Origin { unit: inner.unit.max(origin.unit), ..inner }).collect()
        }
        _ => vec![origin],
    };
    all.into_iter().flat_map(through).collect()
}

/// What a column cuts a subject to, if it has the subject's values in some branch.
pub fn carries(column: &[Origin], subject: &[Origin]) -> Option<Unit> {
    let values: FxHashSet<Value> = subject.iter().map(|origin| origin.value).collect();
    column.iter().filter(|origin| values.contains(&origin.value)).map(|origin| origin.unit).max()
}

/// The scan, the table and the column that a term is.
pub fn input<'q>(query: &Query<'q>, term: Term) -> Option<(RelId, &'q Relation, Name)> {
    if let Definition::Input(scan, table, name) = query.definition(term) { Some((scan, table, name)) } else { None }
}

/// The name that a term has where it is first a column.
pub fn name(query: &Query, term: Term) -> Option<Name> {
    if let Term::Column(_, name) = query.plan.bare(term) { Some(name) } else { None }
}

/// The operands that an expression keeps apart, so that two rows with one value of it have the same ones: those of a
/// hash, a concatenation or an exact cast. Literals among them count.
pub fn parts<'q>(query: &Query<'q>, scalar: &'q Scalar) -> &'q [Term] {
    let is_literal = |term: &Term| query.plan.literal(*term).is_some();
    let keeps_apart = match (&scalar.op, scalar.role()) {
        (Op::Binary(Operator::Concat), _) => true,
        (Op::Call(_), Some(Role::Hash | Role::Concat | Role::ConcatWs)) => true,
        (Op::Call(_), Some(Role::Encode)) => scalar.args.len() == 1,
        (Op::Call(_), Some(Role::Coalesce)) => scalar.args.iter().skip(1).all(is_literal),
        (Op::Cast { to: Type::Integer | Type::Number, is_lenient: false }, _) => {
            types::own_type(query, scalar.args[0]).is_none_or(|from| matches!(from, Type::Integer | Type::Text))
        }
        (Op::Cast { to, is_lenient: false }, _) => {
            matches!(to, Type::Text | Type::Binary | Type::Other) || to.has_hours()
        }
        (Op::Truncate { unit: Unit::Day, .. }, _) => {
            types::type_of(query, scalar.args[0]).is_some_and(|typed| typed.kind == Type::Date)
        }
        _ => false,
    };
    if keeps_apart { &scalar.args } else { &[] }
}

/// What a term is made of, through hashes and concatenations, without their literals.
pub fn leaves(query: &Query, term: Term) -> Vec<Origin> {
    let expand = |origin: Origin| match query.plan.scalar(origin.term).map(|scalar| parts(query, scalar)) {
        Some(parts @ [_, ..]) if origin.unit == Unit::Instant && query.may_step() => parts
            .iter()
            .filter(|part| query.plan.literal(**part).is_none())
            .flat_map(|part| leaves(query, *part))
            .collect(),
        _ => vec![origin],
    };
    origins(query, term).into_iter().flat_map(expand).collect()
}

/// The literals that every value of a term is made with. Two branches with different tags share no value.
pub fn tag(query: &Query, term: Term) -> Option<Name> {
    match query.definition(term) {
        Definition::Computed(Scalar {
            op: Op::Literal(Literal::Text | Literal::Number | Literal::Boolean),
            span,
            ..
        }) => Some(Name::new(query.plan.text(*span))),
        Definition::Computed(scalar) if query.may_step() => {
            // What stands in for a NULL is not in every value.
            let parts =
                parts(query, scalar).iter().take(if scalar.role() == Some(Role::Coalesce) { 1 } else { usize::MAX });
            let tags = parts.filter_map(|part| tag(query, *part));
            let text: String =
                tags.filter(|tag| tag.contains(char::is_alphanumeric)).map(|tag| format!("{tag}")).collect();
            (!text.is_empty()).then(|| Name::new(&text))
        }
        Definition::Input(_, table, name) => query.tables.tag(table, name),
        Definition::Computed(_)
        | Definition::Element(..)
        | Definition::Branches(..)
        | Definition::Padded(..)
        | Definition::Either(_)
        | Definition::Unknown(_) => None,
    }
}

/// Every expression and column that the terms are computed from, themselves too. Subqueries give their column.
pub fn sources(query: &Query, terms: impl IntoIterator<Item = Term>) -> FxHashSet<Term> {
    let (mut waiting, mut seen) = (Vec::from_iter(terms), FxHashSet::default());
    while let Some(term) = waiting.pop() {
        if !seen.insert(query.plan.bare(term)) {
            continue;
        }
        match query.definition(term) {
            Definition::Computed(Scalar { op: Op::Subquery { column, .. }, .. }) => waiting.extend(column),
            Definition::Computed(Scalar { op: Op::Row(columns), .. }) => {
                waiting.extend(columns.named.iter().map(|named| named.term))
            }
            Definition::Computed(scalar) => waiting.extend(scalar.reads()),
            Definition::Branches(_, branches) => waiting.extend(branches.into_iter().flatten()),
            Definition::Padded(_, inner) => waiting.push(inner),
            Definition::Either(all) => waiting.extend(all),
            Definition::Element(node, _) => {
                waiting.extend(if let Rel::Expand { call, .. } = query.plan.rel(node) { Some(*call) } else { None })
            }
            Definition::Input(..) | Definition::Unknown(_) => {}
        }
    }
    seen
}

/// Whether the output, or which rows it has, may depend on an expression.
pub fn is_used(query: &Query, term: Term) -> bool {
    let of_node = |rel: &Rel| -> Vec<Term> {
        match rel {
            Rel::Filter { conditions: terms, .. }
            | Rel::Join { on: terms, .. }
            | Rel::Aggregate { groups: terms, .. } => terms.clone(),
            Rel::Distinct { columns, .. } => columns.named.iter().map(|named| named.term).collect(),
            Rel::TopK { top, .. } => {
                top.partition.iter().copied().chain(top.order.iter().map(|sort| sort.term)).collect()
            }
            Rel::Limit { order, .. } => order.iter().map(|sort| sort.term).collect(),
            Rel::Expand { call, .. } => vec![*call],
            // What these do with their inputs' columns is not followed, so all count.
            Rel::Except { .. } | Rel::Opaque { .. } => query.plan.scalars().map(|(term, _)| term).collect(),
            Rel::Scan { .. } | Rel::Values { .. } | Rel::Project { .. } | Rel::Window { .. } | Rel::Union { .. } => {
                Vec::new()
            }
        }
    };
    let used = query.used.get_or_init(|| {
        let outputs = query.plan.output.named.iter().map(|named| named.term);
        let is_blind = |rel: &Rel| matches!(rel, Rel::Except { .. } | Rel::Opaque { .. });
        match query.plan.nodes().find(|(_, node)| is_blind(&node.rel)) {
            Some((_, node)) => sources(query, of_node(&node.rel)),
            None => sources(query, outputs.chain(query.plan.nodes().flat_map(|(_, node)| of_node(&node.rel)))),
        }
    });
    used.contains(&query.plan.bare(term))
}

/// It is the same for all rows of a run, and reads no table.
pub fn is_constant(query: &Query, term: Term) -> bool {
    query.plan.scalar(term).is_some_and(|scalar| match &scalar.op {
        Op::Literal(_) | Op::Clock(_) | Op::RunId => true,
        Op::Aggregate(_) | Op::Window(..) | Op::Subquery { .. } | Op::Row(_) | Op::MaxPartition | Op::Opaque => false,
        _ => {
            super::volatility::is_function_of_arguments(scalar)
                && query.may_step()
                && scalar.args.iter().all(|arg| is_constant(query, *arg))
        }
    })
}
