//! Whether `incremental_predicates` hide from the merge the copies of rows that a run reads.

use super::filters::Setting;
use super::{key, modes, names};
use crate::jinja::shorten;
use crate::properties::bounds::{self, Base, Bound, Step, Test};
use crate::properties::{Evidence, Fact, Query, lineage};
use crate::relational::Unit;
use crate::sql::Name;

/// A predicate that keeps the table's rows from a time on.
struct Limit {
    column: Name,
    unit: Unit,
    is_strict: bool,
    bound: Bound,
    bound_text: String,
}

fn limits(predicate: &str, setting: &Setting) -> Option<Vec<Limit>> {
    let warehouse = setting.subject.model.warehouse;
    let lowered = |alias: &str| key::lowered(&format!("select 1 from t as {alias} where {predicate}"), warehouse);
    let alias = predicate.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').find_map(|word| {
        word.split_once('.').map(|(alias, _)| alias).filter(|alias| alias.starts_with(char::is_alphabetic))
    });
    let plan =
        lowered(alias.filter(|alias| !alias.to_ascii_lowercase().contains("source")).unwrap_or("dbt_internal_dest"))?;
    let query = Query::new(&plan, &(), warehouse);
    let limit = |condition: modes::Condition| {
        let test =
            bounds::lower_bound(&query, condition.term).filter(|test| !test.is_exact && test.bound.max().is_none())?;
        let origin = *lineage::origins(&query, test.subject).first()?;
        let (_, _, column) = lineage::input(&query, origin.term)?;
        Some(Limit {
            column,
            unit: origin.unit,
            is_strict: test.is_strict,
            bound_text: plan.text(test.bound_span).to_owned(),
            bound: test.bound,
        })
    };
    modes::conditions_below(&plan, plan.root()).map(limit).collect()
}

/// Nothing if the merge sees them all.
pub(super) fn hidden_copies(setting: &Setting, is_restricted: bool) -> Option<Fact> {
    let judge = |predicate: &str| {
        let unknown = Fact::unknown(Evidence::WidePredicate(shorten(predicate)));
        let Some(limits) = limits(predicate, setting) else { return Some(unknown) };
        match limits
            .iter()
            .map(|limit| hides(setting, limit, is_restricted))
            .max_by_key(|hides| hides.map_or(1, |hides| 2 * u8::from(hides)))?
        {
            Some(true) => Some(Fact::contradicted(Evidence::Predicate(shorten(predicate)))),
            Some(false) => None,
            None => Some(unknown),
        }
    };
    setting.subject.config.predicates().into_iter().filter_map(judge).reduce(Fact::and)
}

/// Nothing if it cannot be told.
fn hides(setting: &Setting, limit: &Limit, is_restricted: bool) -> Option<bool> {
    let query = setting.query;
    if matches!(limit.bound.base, Base::Rolling) {
        return None;
    }
    if !is_restricted {
        return (!matches!(limit.bound.base, Base::Fixed)).then_some(true);
    }
    let stored = lineage::through_maxima(query, lineage::origins(query, query.column(limit.column)?));
    let tests = || {
        setting
            .conditions
            .iter()
            .filter(|sorted| sorted.is_filter() && sorted.tests.len() == 1)
            .map(|sorted| &sorted.tests[0])
    };
    let on_column = |test: &Test| {
        let subject = lineage::origins(query, test.subject);
        let by_name = || {
            let (theirs, ours) =
                (lineage::name(query, subject.first()?.term)?, lineage::name(query, stored.first()?.term)?);
            if theirs == ours { Some(stored[0].unit) } else { names::period_of(&ours, &theirs) }
        };
        let unit = lineage::carries(&stored, &subject).or_else(by_name)?.max(limit.unit);
        Some(reaches_further(query, test, subject.iter().map(|origin| origin.unit).min()?, limit, unit))
    };
    let judged: Vec<Option<bool>> = tests().filter_map(on_column).collect();
    match &judged[..] {
        // A row changes long after the time that the predicate looks at.
        [] => tests()
            .all(|test| lineage::name(query, test.subject).is_some_and(|name| names::is_update_time(&name, &[])))
            .then_some(true)
            .filter(|_| tests().next().is_some()),
        all if all.contains(&Some(false)) => Some(false),
        all => all.iter().all(|hides| *hides == Some(true)).then_some(true),
    }
}

/// Whether a filter reads rows whose value, cut to `unit`, lies before the limit.
fn reaches_further(query: &Query, test: &Test, subject_unit: Unit, limit: &Limit, unit: Unit) -> Option<bool> {
    let date =
        |text: &str| Some(text.split('\'').nth(1).filter(|date| date.len() >= 10 && date.is_ascii())?.to_owned());
    let start = |bound: &Bound| if let Base::Clock(unit) = bound.base { bound.alignment(unit) } else { Unit::Instant };
    let cut = |bound: &Bound| {
        bound
            .steps
            .iter()
            .filter_map(|(step, _)| if let Step::Trunc { unit, .. } = step { Some(*unit) } else { None })
            .chain([start(bound)])
            .max()
    };
    match (&test.bound.base, &limit.bound.base) {
        (Base::Fixed, Base::Fixed) => {
            let (read, seen) = (date(query.plan.text(test.bound_span))?, date(&limit.bound_text)?);
            let first_read = match unit {
                Unit::Month => format!("{}-01", &read[..7]),
                unit if unit <= Unit::Day => read,
                _ => return None,
            };
            (test.bound.shifts().chain(limit.bound.shifts()).next().is_none()).then_some(first_read[..10] < seen[..10])
        }
        (Base::Clock(_), Base::Clock(_)) => {
            let (read, seen) = (test.bound.seconds_back()?, limit.bound.seconds_back()?);
            let own = if subject_unit.covers(unit) { Unit::Instant } else { unit };
            let (read_cut, seen_cut) = (cut(&test.bound)?.max(own), cut(&limit.bound)?);
            // What is cut further than the limit may start up to a period earlier.
            let slack = if seen_cut.covers(read_cut) { 0 } else { read_cut.seconds() };
            let ends_at_limit = i64::from(limit.is_strict && !test.is_strict && unit >= Unit::Day);
            Some(read + slack + ends_at_limit > seen)
        }
        // After a pause the maximum lies behind the predicate's clock.
        (Base::Max(_), Base::Clock(_)) => (test.bound.seconds_back()? >= limit.bound.seconds_back()?).then_some(true),
        _ => None,
    }
}
