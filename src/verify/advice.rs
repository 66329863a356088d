//! What the data settles about a model, with the line that tells `fix` so.

use super::verdict::Measured;
use crate::dbt::{Grain, Traits};
use crate::plan::{Cause, Rule};
use crate::project::Lookback;
use crate::report::count;
use crate::run::ModelReport;

#[derive(serde::Deserialize)]
pub struct Delay {
    column: String,
    minutes: i64,
    beyond: usize,
}

/// A finding shows only the first of its holds, so each fact that its fix needs is looked at, whether named or not.
pub fn releases(
    model: &ModelReport,
    traits: &Traits,
    rows: usize,
    key: Option<&Measured>,
    is_time: bool,
) -> Vec<String> {
    let holds = || model.findings.iter().filter_map(|finding| Some((finding.rule, finding.hold.as_ref()?.cause)));
    let is_held = |rule: Rule, cause: Cause| holds().any(|hold| hold.0 == rule || hold.1 == cause);
    let (parts, rows) = (model.unique_key.join("`, `"), count(rows, "row"));
    let is_grain = "this releases the fix: meta: {dbt_idem: {key_is_grain: true}}";

    let needs_grain = holds().any(|(_, cause)| cause == Cause::NotGrain)
        || is_held(Rule::MissingDedup, Cause::NotGrain) && traits.grain == Grain::Unknown;
    let grain = key.filter(|_| needs_grain).map(|key| match &key.differing[..] {
        _ if key.extra == 0 && model.unique_key.len() == 1 => {
            format!("`{parts}` is unique in {rows}; this releases the fix: data_tests: [unique]")
        }
        _ if key.extra == 0 => format!("`{parts}` is unique in {rows}; {is_grain}"),
        [] => format!("rows that share `{parts}` are exact copies; {is_grain}"),
        columns => format!(
            "rows that share `{parts}` differ in `{}`; if they are versions of one row, {is_grain}",
            columns.join("`, `")
        ),
    });
    let needs_nulls = is_held(Rule::NullableKey, Cause::NullKey) && !traits.matches_nulls && !traits.is_key_never_null;
    let nulls = key.filter(|key| needs_nulls && key.nulls == 0);
    let nulls = nulls
        .map(|_| format!("`{parts}` is never NULL in {rows}; this on each column says so: data_tests: [not_null]"));
    let needs_time = traits.is_time != Some(true) && is_held(Rule::MissingLookback, Cause::NotTime);
    let time = "the watermark is a time; this releases the fix: meta: {dbt_idem: {watermark_is_time: true}}";
    [grain, nulls, (needs_time && is_time).then(|| time.to_owned())].into_iter().flatten().collect()
}

/// How late rows really come, by a loader's timestamp, and the window that covers them.
pub fn lateness(full: &Measured, traits: &Traits) -> Option<String> {
    let Delay { column, minutes, beyond } = full.delay.as_ref()?;
    let covering = Lookback::covering(*minutes)?;
    let window = traits.lateness.and_then(|minutes| format!("{minutes} minutes").parse::<Lookback>().ok());
    let beyond = window.map_or(String::new(), |window| format!(", and {beyond} of {} later than {window}", full.rows));
    Some(format!(
        "by `{column}`, all rows come less than {covering} late{beyond}; \
         this covers them: meta: {{dbt_idem: {{lookback: '{covering}'}}}}"
    ))
}
