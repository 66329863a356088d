//! The type of a value.

use super::{Evidence, Query};
use crate::relational::{Definition, Gives, Literal, Op, Role, Scalar, Term, Type, Value};
use crate::sql::Operator;

#[derive(Clone, Debug)]
pub struct Typed {
    pub kind: Type,
    pub evidence: Evidence,
}

pub fn type_of(query: &Query, term: Term) -> Option<Typed> {
    query.types.get(query.plan.bare(term), || match query.definition(term) {
        Definition::Computed(scalar) => computed(query, scalar),
        Definition::Input(_, table, name) => query.tables.type_of(table, name),
        Definition::Padded(_, inner) => type_of(query, inner),
        Definition::Branches(_, branches) => common(query, branches.into_iter().flatten()),
        Definition::Either(all) => common(query, all.into_iter()),
        Definition::Element(..) | Definition::Unknown(_) => None,
    })
}

/// Without asking any table.
pub fn own_type(query: &Query, term: Term) -> Option<Type> {
    query.plan.scalar(term)?;
    Some(type_of(&Query::new(query.plan, &(), query.warehouse), term)?.kind)
}

/// The type of values that stand in for each other. A text literal takes that of the others.
fn common(query: &Query, terms: impl Iterator<Item = Term>) -> Option<Typed> {
    let (literals, others): (Vec<Term>, Vec<Term>) =
        terms.partition(|term| matches!(query.plan.literal(*term), Some((Literal::Text | Literal::Null, _))));
    let typed: Vec<Option<Typed>> =
        (if others.is_empty() { literals } else { others }).into_iter().map(|term| type_of(query, term)).collect();
    let is_mixed =
        |first: &Typed| typed.iter().any(|other| other.as_ref().is_none_or(|other| other.kind != first.kind));
    let worst = typed.iter().flatten().min_by_key(|typed| typed.kind.is_time())?.clone();
    Some(match worst.kind {
        _ if !is_mixed(&worst) => worst,
        kind if kind.is_time() => Typed { kind: Type::Time, ..worst },
        Type::Integer => Typed { kind: Type::Number, ..worst },
        _ => worst,
    })
}

fn computed(query: &Query, scalar: &Scalar) -> Option<Typed> {
    let gives = |kind: Type| {
        Some(Typed { kind, evidence: Evidence::ComputedType(query.plan.quote(scalar.span), kind.described()) })
    };
    let of = |place: usize| type_of(query, *scalar.args.get(place)?);
    let kind_of = |place: usize| of(place).map(|typed| typed.kind);
    match &scalar.op {
        Op::Reference { .. } => of(0),
        Op::Literal(Literal::Number) if query.plan.text(scalar.span).contains('.') => gives(Type::Number),
        Op::Literal(Literal::Number) => gives(Type::Integer),
        Op::Literal(Literal::Text) | Op::RunId | Op::Binary(Operator::Concat | Operator::JsonText) => gives(Type::Text),
        Op::Literal(Literal::Typed(kind)) | Op::Cast { to: kind, .. } | Op::Truncate { to: Some(kind), .. } => {
            gives(*kind)
        }
        Op::Literal(Literal::Interval) => gives(Type::Interval),
        Op::Clock(_) if crate::jinja::has_hole(query.plan.text(scalar.span)) => None,
        Op::Clock(crate::relational::Unit::Day) => gives(Type::Date),
        Op::Clock(_) => gives(Type::Timestamp),
        // Some warehouses give a timestamp for a date.
        Op::Truncate { to: None, .. } => of(0).filter(|typed| typed.kind.has_hours()).or_else(|| gives(Type::Time)),
        Op::Shift(shift) => match kind_of(0) {
            Some(Type::Date) if shift.is_of_time => gives(Type::Time),
            Some(Type::Text) | None if shift.is_of_time => gives(Type::Time),
            Some(kind) => gives(kind),
            None => None,
        },
        Op::Binary(Operator::Plus | Operator::Minus) => match (kind_of(0), kind_of(1)) {
            (Some(left), Some(Type::Interval)) if left.is_time() => gives(Type::Time),
            (Some(left), Some(right)) if left.is_time() && right.is_time() => gives(Type::Interval),
            (Some(left), _) if left.is_number() && !matches!(kind_of(1), Some(right) if right.is_time()) => {
                gives(Type::Number)
            }
            _ => None,
        },
        Op::Binary(Operator::Scale) if [0, 1].map(kind_of).contains(&Some(Type::Interval)) => gives(Type::Interval),
        Op::Binary(Operator::Scale) if [0, 1].map(kind_of).contains(&Some(Type::Float)) => gives(Type::Float),
        Op::Binary(Operator::Scale) => gives(Type::Number),
        Op::Literal(Literal::Boolean)
        | Op::Binary(
            Operator::Equal
            | Operator::NotDistinct
            | Operator::NotEqual
            | Operator::Greater
            | Operator::GreaterOrEqual
            | Operator::Less
            | Operator::LessOrEqual
            | Operator::Like,
        )
        | Op::And
        | Op::Or
        | Op::Not
        | Op::IsNull { .. }
        | Op::Between
        | Op::In
        | Op::Exists => gives(Type::Boolean),
        Op::Call(function) if matches!(function.role(), Some(Role::Add | Role::Subtract)) => gives(Type::Time),
        Op::Call(function) | Op::Aggregate(function) | Op::Window(function, _) => match function.entry()?.gives? {
            Gives::Fixed(kind) => gives(kind),
            Gives::Same => {
                let is_value =
                    |arg: &&Term| !matches!(query.plan.literal(**arg), Some((Literal::Word | Literal::Text, _)));
                type_of(query, *scalar.args.iter().find(is_value)?)
            }
            Gives::Branches => {
                common(query, scalar.args.iter().copied().skip(usize::from(function.role() == Some(Role::If))))
            }
        },
        Op::Case { .. } => common(query, results(scalar)),
        Op::Subquery { column, .. } => type_of(query, (*column)?),
        Op::Row(_) => gives(Type::Nested),
        Op::Literal(Literal::Null | Literal::Word | Literal::Setting)
        | Op::Binary(Operator::Other)
        | Op::MaxPartition
        | Op::Pure
        | Op::Opaque => None,
    }
}

/// The values that a CASE can give.
pub fn results(case: &Scalar) -> impl Iterator<Item = Term> + '_ {
    case.args.chunks(2).filter_map(|branch| branch.last().copied())
}

/// A use of a value that shows it to be a number or text. `is_it` picks the value by its fingerprint.
pub fn other_use(query: &Query, is_it: &dyn Fn(Value) -> bool) -> Option<Typed> {
    let plan = query.plan;
    plan.scalars().find_map(|(_, scalar)| {
        let place = scalar.args.iter().position(|arg| is_it(plan.value(*arg)))?;
        let other = scalar.args.get(usize::from(place == 0)).and_then(|other| plan.literal(*other));
        let kind = match (&scalar.op, other) {
            (Op::Binary(Operator::Like), _) => Type::Text,
            (Op::Binary(Operator::Scale), _) => Type::Number,
            (Op::Binary(Operator::Equal | Operator::NotEqual), Some((Literal::Text, "''"))) => Type::Text,
            (Op::Call(function), Some((Literal::Text, "''"))) if &*function.name == "nullif" => Type::Text,
            (
                Op::Binary(Operator::Greater | Operator::GreaterOrEqual | Operator::Less | Operator::LessOrEqual),
                Some((Literal::Number, _)),
            ) => Type::Number,
            // Elsewhere `to_timestamp` also takes a time.
            (Op::Cast { to: Type::Timestamptz, .. }, _)
                if plan.text(scalar.span).to_ascii_lowercase().starts_with("to_timestamp(") =>
            {
                Type::Number
            }
            // It makes a time of something else.
            (Op::Call(function), _)
                if function.entry().is_some_and(|entry| {
                    matches!(entry.role, None | Some(Role::Convert))
                        && matches!(entry.gives, Some(Gives::Fixed(gives)) if gives.has_hours())
                }) && place + 1 >= scalar.args.len().min(1)
                    && !matches!(&*function.name, "datetime" | "timestamp") =>
            {
                Type::Other
            }
            _ => return None,
        };
        Some(Typed { kind, evidence: Evidence::UsedAsOther(plan.quote(scalar.span)) })
    })
}
