//! The model's `unique_key`: what it is made of, and whether its parts can be NULL.

use super::{Subject, names};
use crate::project::{Assertion, Warehouse};
use crate::properties::{Evidence, Fact, Query, keys, lineage, nullability};
use crate::relational::{self, Op, Plan, Role, Setting, Sql, Term, Unit};
use crate::sql::{self, Name};

#[derive(Clone, Debug)]
pub struct KeyPart {
    /// As in the config. It may be an expression.
    pub written: String,
    /// The output columns that it is made of.
    pub columns: Vec<Name>,
    pub is_column: bool,
    /// What the expression truncates its column to.
    pub unit: Unit,
    /// It is named as a date, batch or block.
    pub is_period: bool,
}

/// A query that is put together from a config.
pub(super) fn lowered(text: &str, warehouse: &'static Warehouse) -> Option<Plan> {
    let statement = sql::parse(text, warehouse.lexicon).ok()?;
    relational::lower(
        Sql { text, statement: &statement, queries: &[] },
        Setting { warehouse, own_name: Name::default(), functions: &[], inputs: &() },
    )
}

pub(super) fn columns_in(written: &str, warehouse: &'static Warehouse) -> Vec<Name> {
    KeyPart::parse(written.trim(), warehouse).columns
}

impl KeyPart {
    pub(super) fn parse(written: &str, warehouse: &'static Warehouse) -> Self {
        let of = |columns: Vec<Name>, is_column, unit| Self {
            written: written.to_owned(),
            is_period: columns.iter().all(names::is_period),
            columns,
            is_column,
            unit,
        };
        let is_word = written.chars().all(|c| c.is_alphanumeric() || c == '_');
        let plan = (!is_word).then(|| lowered(&format!("select {written} from t"), warehouse)).flatten();
        let parsed = plan.as_ref().and_then(|plan| {
            let (query, term) = (Query::new(plan, &(), warehouse), plan.output.named.first()?.term);
            let columns: Vec<Name> =
                plan.references(term).into_iter().filter_map(|column| lineage::name(&query, column)).collect();
            let unit = lineage::origins(&query, term).first()?.unit;
            (!columns.is_empty()).then(|| of(columns, plan.scalar(term).is_none(), unit))
        });
        parsed.unwrap_or_else(|| of(vec![Name::new(written)], true, Unit::Instant))
    }

    pub fn column(&self) -> Option<&Name> {
        self.columns.first().filter(|_| self.is_column)
    }
}

/// The output columns that the key settles. `ts::date` settles `ts` only if that is a date.
pub(super) fn terms(key: &[KeyPart], query: &Query) -> Vec<Term> {
    let of_part = |part: &KeyPart| {
        let is_exact = |term: &Term| {
            part.unit == Unit::Instant
                || lineage::origins(query, *term).iter().all(|origin| origin.unit.covers(part.unit))
        };
        part.columns.iter().filter_map(|column| query.column(*column)).filter(is_exact).collect::<Vec<_>>()
    };
    key.iter().flat_map(of_part).collect()
}

/// For each part of the key, whether it is never NULL in this query's output.
pub(super) fn never_null(subject: &Subject, key: &[KeyPart], query: &Query) -> Vec<Fact> {
    let is_tested = |column: &Name| subject.declared.is_some_and(|declared| declared.not_null.contains(column));
    let all: Vec<&Name> = key.iter().flat_map(|part| &part.columns).collect();
    let of_column = |column: &Name| {
        let unknown = || Fact::unknown(Evidence::MayBeNull(crate::jinja::shorten(column)));
        let Some(term) = query.column(*column).filter(|_| !is_tested(column)) else {
            return if is_tested(column) { Fact::proved(Evidence::NotNullTest(*column)) } else { unknown() };
        };
        let is_left_out = !names::is_partition(column, subject.config)
            && all.len() > 1
            && all.iter().all(|other| *other == column || is_tested(other));
        match nullability::never_null(query, term) {
            fact if fact.is_proved() || fact.is_contradicted() => fact,
            _ if is_left_out && !names::is_period(column) => Fact::contradicted(Evidence::OnlyUntestedPart(*column)),
            _ => nullability::null_test(query, term).unwrap_or_else(unknown),
        }
    };
    let of_part = |part: &KeyPart| {
        part.columns
            .iter()
            .map(of_column)
            .reduce(Fact::and)
            .unwrap_or_else(|| Fact::unknown(Evidence::MayBeNull(part.written.clone())))
    };
    key.iter()
        .map(|part| subject.asserted(Assertion::KeysNotNull, subject.audited_never_null(key, part, of_part(part))))
        .collect()
}

/// For each part, whether another part that is never NULL is a hash of it.
pub(super) fn hashed_parts(key: &[KeyPart], never_null: &[Fact], query: &Query) -> Vec<bool> {
    let is_hashed = |part: &KeyPart| {
        let mut sure = key
            .iter()
            .zip(never_null)
            .filter(|(other, fact)| fact.is_proved() && other.is_column && other.columns != part.columns);
        sure.any(|(other, _)| {
            let is_settled = keys::settled_by(query, &terms(std::slice::from_ref(other), query));
            part.columns.iter().all(|column| {
                query.column(*column).is_some_and(|term| is_settled(term) && !lineage::is_constant(query, term))
            })
        })
    };
    key.iter().zip(never_null).map(|(part, fact)| !fact.is_proved() && is_hashed(part)).collect()
}

/// An output column that is a NULL-proof hash of exactly the key's columns.
pub(super) fn existing_surrogate(key: &[Term], query: &Query) -> Option<Name> {
    let plan = query.plan;
    let has_role = |term: Term, role| plan.has_part(term, &mut |_, part| part.role() == Some(role));
    // With `''` or `-1` in place of NULL, two keys can share a hash.
    let may_collide = |term: Term| {
        let stands_out = |fallback: &Term| {
            plan.literal(*fallback).is_some_and(|(_, text)| text.to_ascii_lowercase().contains("null"))
        };
        plan.has_part(term, &mut |_, part| {
            part.role() == Some(Role::Coalesce) && !part.args.last().is_some_and(stands_out)
        })
    };
    let by_key = keys::settled_by(query, key);
    let is_surrogate = |term: Term| {
        lineage::origins(query, term).iter().all(|origin| {
            has_role(origin.term, Role::Hash) && has_role(origin.term, Role::Coalesce) && !may_collide(origin.term)
        }) && !key.contains(&term)
            && by_key(term)
            && key.iter().copied().all(keys::settled_by(query, &[term]))
            && nullability::never_null(query, term).is_proved()
    };
    Some(plan.output.named.iter().find(|named| named.written.is_some() && is_surrogate(named.term))?.name)
}

/// A column of the key that is made from all rows of a group, so that a late one can change it.
pub(super) fn aggregated_part(key: &[KeyPart], query: &Query) -> Option<Name> {
    let looks_across = |term: Term| {
        query.plan.scalar(term).is_some_and(|scalar| matches!(scalar.op, Op::Aggregate(_) | Op::Window(..)))
    };
    key.iter()
        .flat_map(|part| &part.columns)
        .copied()
        .find(|column| lineage::sources(query, query.column(*column)).into_iter().any(looks_across))
}
