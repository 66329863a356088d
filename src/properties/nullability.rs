//! Whether a value can be NULL. The fact is contradicted where the SQL shows a sign of one.

use super::{Evidence, Fact, Query, types};
use crate::relational::{Definition, JoinKind, Literal, Nulls, Op, Rel, Role, Scalar, Term, Value};
use crate::sql::Operator;
use rustc_hash::FxHashSet;

/// In the rows that reach the output.
pub fn never_null(query: &Query, term: Term) -> Fact {
    let plan = query.plan;
    query.nulls.get(plan.bare(term), || {
        let unknown = || Fact::unknown(Evidence::MayBeNull(plan.quote_term(plan.bare(term))));
        if rejected(query).contains(&plan.value(term)) {
            return Fact::proved(Evidence::RejectsNull(plan.quote_term(plan.bare(term))));
        }
        match query.definition(term) {
            Definition::Computed(scalar) => computed(query, scalar).unwrap_or_else(unknown),
            Definition::Input(_, table, name) => query.tables.never_null(table, name).unwrap_or_else(unknown),
            Definition::Padded(node, inner) => {
                Fact::contradicted(Evidence::OuterSide(plan.quote_term(inner))).at(plan.node(node).span)
            }
            Definition::Branches(_, branches) => {
                let of = |branch: Option<Term>| branch.map_or_else(unknown, |branch| never_null(query, branch));
                branches.into_iter().map(of).reduce(Fact::and).unwrap_or_else(unknown)
            }
            // A sign in one of several tables may be another column's.
            Definition::Either(all) => all_of(query, all.into_iter()).filter(Fact::is_proved).unwrap_or_else(unknown),
            Definition::Element(..) | Definition::Unknown(_) => unknown(),
        }
    })
}

fn all_of(query: &Query, terms: impl Iterator<Item = Term>) -> Option<Fact> {
    terms.map(|term| never_null(query, term)).reduce(Fact::and)
}

fn computed(query: &Query, scalar: &Scalar) -> Option<Fact> {
    let quoted = || query.plan.quote(scalar.span);
    let never = || Some(Fact::proved(Evidence::NeverNull(quoted())));
    let made = || Some(Fact::contradicted(Evidence::GivesNull(quoted())).at(scalar.span));
    let strict = || all_of(query, scalar.args.iter().copied()).or_else(never);
    match &scalar.op {
        Op::Literal(Literal::Null) | Op::Cast { is_lenient: true, .. } => made(),
        Op::Literal(Literal::Setting) if !query.plan.text(scalar.span).ends_with('\'') => None,
        Op::Literal(_)
        | Op::Clock(_)
        | Op::RunId
        | Op::IsNull { .. }
        | Op::Exists
        | Op::Row(_)
        | Op::Binary(Operator::NotDistinct) => never(),
        // A JSON null becomes SQL's.
        Op::Cast { .. } if types::own_type(query, scalar.args[0]) == Some(crate::relational::Type::Nested) => None,
        // Some warehouses divide by zero without an error.
        Op::Binary(Operator::Scale) if query.plan.literal(scalar.args[1]).is_none() => None,
        Op::Binary(Operator::JsonText | Operator::Other)
        | Op::Subquery { .. }
        | Op::MaxPartition
        | Op::Pure
        | Op::Opaque
        | Op::In => None,
        Op::Reference { .. }
        | Op::Cast { .. }
        | Op::Truncate { .. }
        | Op::Shift(_)
        | Op::Binary(_)
        | Op::And
        | Op::Or
        | Op::Not
        | Op::Between => strict(),
        Op::Case { has_else: false } => Some(Fact::contradicted(Evidence::CaseWithoutElse).at(scalar.span)),
        Op::Case { has_else: true } => all_of(query, types::results(scalar)).map(|fact| doubted(fact, quoted)),
        Op::Call(function) if function.role() == Some(Role::If) && scalar.args.len() == 3 => {
            all_of(query, scalar.args[1..].iter().copied()).map(|fact| doubted(fact, quoted))
        }
        Op::Call(function) | Op::Aggregate(function) | Op::Window(function, _) => {
            match (function.entry()?.nulls, &scalar.op) {
                (Nulls::Never, _) => never(),
                (Nulls::Made, _) => made(),
                (Nulls::Strict, Op::Call(_)) => strict(),
                (Nulls::Strict, Op::Aggregate(_)) if scalar.args.len() == 1 && is_grouped(query, scalar) => {
                    strict().map(|fact| doubted(fact, quoted))
                }
                (Nulls::Fallback, _) => {
                    let facts = scalar.args.iter().map(|arg| never_null(query, *arg));
                    facts.max_by_key(|fact| fact.status).map(|fact| doubted(fact, quoted))
                }
                (Nulls::Strict | Nulls::Maybe, _) => None,
            }
        }
    }
}

/// Another branch or row may make up for an operand's NULL, so that is no sign here. A NULL that is written out is.
fn doubted(fact: Fact, quoted: impl Fn() -> String) -> Fact {
    let is_written = matches!(&fact.evidence, Evidence::GivesNull(text) if text.eq_ignore_ascii_case("null"));
    if fact.is_contradicted() && !is_written { Fact::unknown(Evidence::MayBeNull(quoted())) } else { fact }
}

/// An aggregate of no groups gives a row for no rows.
fn is_grouped(query: &Query, call: &Scalar) -> bool {
    query.plan.nodes().any(|(_, node)| {
        matches!(&node.rel, Rel::Aggregate { groups, calls, .. } if !groups.is_empty() && calls.iter().any(|own| query.plan.value(*own) == call.value))
    })
}

/// The values that a condition keeps from being NULL. A column above an outer join or a union is another value than
/// the one below, so each holds wherever it can be seen.
fn rejected<'r>(query: &'r Query) -> &'r FxHashSet<Value> {
    query.rejected_nulls.get_or_init(|| {
        let mut found = FxHashSet::default();
        for (_, node) in query.plan.below(query.plan.root()) {
            if let Rel::Filter { conditions, .. } | Rel::Join { kind: JoinKind::Inner, on: conditions, .. } = &node.rel
            {
                conditions.iter().for_each(|condition| add_rejected(query, *condition, &mut found));
            }
        }
        found
    })
}

/// `term` is true, or is a value that must be there for a condition to be true.
fn add_rejected(query: &Query, term: Term, found: &mut FxHashSet<Value>) {
    let Some(scalar) = query.plan.scalar(term) else { return add_present(query, term, found) };
    match &scalar.op {
        Op::And => scalar.args.iter().for_each(|part| add_rejected(query, *part, found)),
        Op::Or => {
            let each = scalar.args.iter().map(|part| {
                let mut own = FxHashSet::default();
                add_rejected(query, *part, &mut own);
                own
            });
            found.extend(each.reduce(|a, b| &a & &b).unwrap_or_default());
        }
        Op::IsNull { negated: true } | Op::In => add_present(query, scalar.args[0], found),
        Op::Between => scalar.args.iter().for_each(|part| add_present(query, *part, found)),
        Op::Not => match query.plan.scalar(scalar.args[0]) {
            Some(Scalar { op: Op::IsNull { negated: false }, args, .. }) => add_present(query, args[0], found),
            _ => add_present(query, scalar.args[0], found),
        },
        _ => add_present(query, term, found),
    }
}

/// The term is not NULL, and so neither is anything that would make it NULL.
fn add_present(query: &Query, term: Term, found: &mut FxHashSet<Value>) {
    if !found.insert(query.plan.value(term)) {
        return;
    }
    match query.definition(term) {
        Definition::Computed(Scalar {
            op: Op::Binary(Operator::NotDistinct | Operator::Other | Operator::Concat),
            ..
        }) => {}
        Definition::Computed(Scalar {
            op: Op::Cast { .. } | Op::Truncate { .. } | Op::Shift(_) | Op::Binary(_),
            args,
            ..
        }) => {
            args.iter().for_each(|arg| add_present(query, *arg, found));
        }
        Definition::Padded(_, inner) => add_present(query, inner, found),
        _ => {}
    }
}

/// The condition in which the query asks whether the term is NULL, which it would not if it never were.
pub fn null_test(query: &Query, term: Term) -> Option<Fact> {
    let (plan, value) = (query.plan, query.plan.value(term));
    let is_test =
        |scalar: &Scalar| matches!(scalar.op, Op::IsNull { negated: false }) && plan.value(scalar.args[0]) == value;
    let in_case = |scalar: &Scalar| {
        matches!(scalar.op, Op::Case { .. }) && scalar.args.iter().any(|arg| plan.written(*arg).is_some_and(is_test))
    };
    let (_, case) = plan.scalars().find(|(found, scalar)| {
        in_case(scalar) && plan.output.named.iter().any(|named| plan.bare(named.term) == *found)
    })?;
    Some(Fact::contradicted(Evidence::TestedForNull(plan.quote_term(term))).at(case.span))
}
