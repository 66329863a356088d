//! Source times are compared with the time of the last run.

use crate::plan::{Anchor, Context, Finding, Rule};

pub fn clock_watermark(context: Context) -> Option<Finding> {
    let mut filters = context.facts.watermarks().filter(|filter| !filter.looks_back());
    let test = filters.find_map(|filter| filter.maxima().find(|test| test.stores_clock && !test.is_on_upstream_run))?;
    let (subject, stored) = (context.quote(test.subject), &test.bound.max()?.stored_text);
    let message = format!(
        "`{stored}` is the time of the last run, so a row that reaches the source after a run, with an earlier `{subject}`, is never loaded"
    );
    Some(Finding::new(
        Rule::ClockWatermark,
        Anchor::Sql(test.bound_span),
        message,
        "compare with the greatest source time in the table",
    ))
}
