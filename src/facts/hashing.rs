//! Whether the parts of a key can go into a surrogate key, which is a hash of their text.

use super::key::KeyPart;
use super::{Subject, Upstream, names};
use crate::properties::{Evidence, Fact, Query, lineage, types};
use crate::relational::{Type, Unit};
use crate::sql::Name;

/// What speaks against it, if anything does.
pub(super) fn inexact_hash(subject: &Subject, key: &[KeyPart], query: &Query, upstream: &Upstream) -> Option<Fact> {
    let columns = key.iter().filter_map(KeyPart::column);
    columns
        .filter_map(|column| under_contract(subject, *column).or_else(|| by_type(subject, *column, query, upstream)))
        .reduce(Fact::and)
}

/// The backfill hashes the table's value and the model the query's, and a contract lets their digits differ.
fn under_contract(subject: &Subject, column: Name) -> Option<Fact> {
    let declared = subject.declared.filter(|_| subject.config.has_contract())?.data_type(&column)?;
    let has_digits = Type::named(declared) == Type::Float
        || Type::named(declared) == Type::Number
            && !declared.replace(' ', "").ends_with(",0)")
            && !declared.eq_ignore_ascii_case("number");
    has_digits.then(|| Fact::unknown(Evidence::ContractDigits(column, declared.to_owned())))
}

fn by_type(subject: &Subject, column: Name, query: &Query, upstream: &Upstream) -> Option<Fact> {
    let (warehouse, term) = (subject.model.warehouse, query.column(column)?);
    if !warehouse.boolean_has_no_text && !warehouse.text_is_rounded {
        return None;
    }
    let kind = upstream
        .declared_type(subject.name(), subject.declared, column)
        .or_else(|| types::type_of(query, term))
        .map(|typed| typed.kind);
    let origins = lineage::origins(query, term);
    let all_names = || origins.iter().filter_map(|origin| lineage::name(query, origin.term)).chain([column]);
    let is_named = |like: fn(&Name) -> bool| kind.is_none() && all_names().any(|name| like(&name));
    let (no_text, rounded) = (Evidence::HasNoText(column), Evidence::TextIsRounded(column));
    match kind {
        Some(Type::Boolean) if warehouse.boolean_has_no_text => Some(Fact::contradicted(no_text)),
        _ if warehouse.boolean_has_no_text => is_named(names::is_flag).then(|| Fact::unknown(no_text)),
        Some(Type::Float) => Some(Fact::contradicted(rounded)),
        // The text of a DATETIME ends at the minute.
        _ if origins.iter().all(|origin| origin.unit >= Unit::Minute) => None,
        Some(Type::Timestamp | Type::Timestamptz | Type::Time) => Some(Fact::unknown(rounded)),
        _ => is_named(names::suggests_time).then(|| Fact::unknown(rounded)),
    }
}
