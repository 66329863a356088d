//! The arguments of `generate_surrogate_key` that keep any two keys apart.
//!
//! That macro joins the text of its parts with dashes, so ('a-b', 'c') and ('a', 'b-c') would share a hash. The joined
//! text can be read back from the left if only its last part may hold any dashes. So numbers, dates and the like come
//! first, and each other part but the last is hashed by itself.

use super::Job;
use crate::facts::{KeyPart, Unit, suggests_date, suggests_time};
use crate::jinja::string_literal;
use crate::plan::{Cause, Hold};
use crate::project::{InexactText, Warehouse};
use crate::relational::{Function, Role, Type};
use crate::sql::{Expr, Kind, Name};

fn kind_of(job: Job, part: &KeyPart) -> Option<Type> {
    match part.column() {
        Some(column) => job.context.facts.output.incremental.column(column)?.kind,
        None => (part.unit > Unit::Instant).then_some(Type::Time),
    }
}

/// Whether its text shows where it ends.
fn is_delimited(kind: Option<Type>) -> bool {
    kind.is_some_and(|kind| kind.is_number() || kind.is_time() || matches!(kind, Type::Boolean | Type::TimeOfDay))
}

/// A Jinja list of the key's parts, which are written as `texts`. Whether it hashes a part by itself.
pub fn arguments(job: Job, texts: &[String], quote: char) -> (String, bool) {
    let parts =
        job.context.facts.key.iter().zip(texts).map(|(part, text)| (kind_of(job, part), string_literal(text, quote)));
    // T-SQL's `dbt.hash` takes NULL for the empty string.
    let is_tsql = job.context.warehouses.iter().any(|warehouse| warehouse.text_is_rounded);
    listed(parts.collect(), |part| {
        if is_tsql { format!("dbt_utils.generate_surrogate_key([{part}])") } else { format!("dbt.hash({part})") }
    })
}

fn listed(mut parts: Vec<(Option<Type>, String)>, hashed: impl Fn(&str) -> String) -> (String, bool) {
    parts.sort_by_key(|(kind, _)| !is_delimited(*kind));
    let (last, mut has_inner) = (parts.len().saturating_sub(1), false);
    for (_, text) in parts[..last].iter_mut().filter(|(kind, _)| !is_delimited(*kind)) {
        (*text, has_inner) = (hashed(text), true);
    }
    (format!("[{}]", parts.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(", ")), has_inner)
}

/// Fails if the text of a part may not stand for its value on one of the warehouses.
pub fn require_exact_text(job: Job) -> Result<(), Hold> {
    for (part, warehouse) in
        job.context.facts.key.iter().flat_map(|part| job.context.warehouses.iter().map(move |each| (part, each)))
    {
        let is_period = part.column().is_some_and(|column| is_truncated(job, column));
        let looks_like_time = part.column().is_some_and(|column| suggests_time(column) && !suggests_date(column));
        if let Some((is_sure, flaw)) =
            flaw(kind_of(job, part), is_period || !part.is_column, looks_like_time, warehouse)
            && (is_sure || !job.allow_unsafe)
        {
            let reason = format!("on {}, the text of `{}` {flaw}", warehouse.name, part.written);
            return Err(Hold { is_doubt: !is_sure, ..Hold::sure(Cause::InexactHash, reason) });
        }
    }
    Ok(())
}

/// What may be wrong with the text of a part, and whether that is sure.
fn flaw(
    kind: Option<Type>,
    is_period: bool,
    looks_like_time: bool,
    warehouse: &Warehouse,
) -> Option<(bool, &'static str)> {
    let may_have_hours = kind.map_or(looks_like_time, |kind| kind.has_hours() || kind == Type::Time && looks_like_time);
    warehouse.inexact_text.iter().find_map(|flaw| match flaw {
        InexactText::Digits if may_have_hours && !is_period => Some((
            kind.is_some_and(Type::has_hours),
            "ends at milliseconds if it is a timestamp, so two keys can share a hash",
        )),
        InexactText::Zone if kind == Some(Type::Timestamptz) => Some((false, ZONED)),
        InexactText::AnyZone if kind.is_some_and(Type::has_hours) => Some((false, ZONED)),
        InexactText::Letters if !is_delimited(kind) => {
            Some((false, "may lose letters outside the database's code page, so two keys can share a hash"))
        }
        _ => None,
    })
}

const ZONED: &str = "depends on a time zone, so one key can get two hashes";

/// Whether the query computes the column, and only ever by cutting a time to a unit.
fn is_truncated(job: Job, column: &Name) -> bool {
    fn truncates(expr: &Expr, warehouse: &Warehouse) -> bool {
        match (&expr.bare().kind, &expr.bare().args[..]) {
            (Kind::Cast { .. }, [value]) => truncates(value, warehouse),
            (Kind::Call { name, .. }, _) => {
                matches!(Function::named(*name, warehouse).role(), Some(Role::Truncate | Role::Floor))
            }
            _ => false,
        }
    }
    let selects = job.readings.incremental.statement.query.selects();
    let items = selects.iter().flat_map(|select| &select.items).filter(|item| item.is_named(column));
    let mut values = items.filter_map(|item| item.expr()).filter(|value| value.column() != Some(column)).peekable();
    values.peek().is_some() && values.all(|value| truncates(value, job.warehouse()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_part_may_hold_any_dashes() {
        let list = |kinds: [Option<Type>; 3]| {
            listed(kinds.into_iter().zip(["a", "b", "c"].map(String::from)).collect(), |part| {
                format!("dbt.hash({part})")
            })
            .0
        };
        assert_eq!(list([Some(Type::Date), Some(Type::Integer), None]), "[a, b, c]");
        // ('x-', 1) and ('x', -1) would meet in the order given.
        assert_eq!(list([Some(Type::Text), Some(Type::Integer), Some(Type::Date)]), "[b, c, a]");
        assert_eq!(list([Some(Type::Text), None, Some(Type::Date)]), "[c, dbt.hash(a), b]");
    }

    #[test]
    fn text_that_loses_a_part_of_its_value_is_a_flaw() {
        let is_sure = |name, kind, is_period| Some(flaw(kind, is_period, false, Warehouse::named(name).unwrap())?.0);
        assert_eq!(is_sure("snowflake", Some(Type::Timestamp), false), Some(true));
        assert_eq!(is_sure("snowflake", Some(Type::Timestamp), true), None);
        assert_eq!(is_sure("postgres", Some(Type::Timestamp), false), None);
        assert_eq!(is_sure("postgres", Some(Type::Timestamptz), true), Some(false));
        assert_eq!(is_sure("databricks", Some(Type::Timestamp), false), Some(false));
        assert_eq!(is_sure("bigquery", Some(Type::Timestamptz), false), None);
        assert_eq!(is_sure("sqlserver", None, false), Some(false));
        assert_eq!(is_sure("sqlserver", Some(Type::Integer), false), None);
    }
}
