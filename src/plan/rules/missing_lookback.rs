//! The filter starts at the table's maximum, so late rows are never loaded.

use crate::facts::Unit;
use crate::model::Strategy;
use crate::plan::{Anchor, Context, Finding, Rule};

pub fn missing_lookback(context: Context) -> Option<Finding> {
    let facts = context.facts;
    if facts.strategy == Strategy::Microbatch {
        return None;
    }
    let Some(filter) = facts.watermarks().find(|filter| context.lacks_lookback(filter)) else {
        let message = "rows that arrive behind the table's maximum are never loaded";
        return facts.odd_filter.map(|span| {
            Finding::new(Rule::MissingLookback, Anchor::Sql(span), message, "re-read a window before the maximum")
        });
    };
    let test = filter.maxima().next()?;
    let (subject, stored) = (context.quote(test.subject), &test.bound.max()?.stored_text);
    let unit = test.bound.alignment(Unit::Instant);
    let message = match (filter.looks_back(), test.is_strict) {
        (true, _) => format!("the lookback on `{subject}` is shorter than the {} asked for", context.window(filter)),
        _ if unit > Unit::Day => format!(
            "a row that arrives late for an earlier {} than that of the table's greatest `{stored}` is never loaded",
            unit.name()
        ),
        (_, true) => {
            format!("a row that arrives with `{subject}` at or before the table's greatest `{stored}` is never loaded")
        }
        (_, false) => {
            format!("a row that arrives with `{subject}` before the table's greatest `{stored}` is never loaded")
        }
    };
    let help = match test.is_time.is_contradicted() {
        true => "re-read a margin below the maximum, or filter on a time".to_owned(),
        false => format!("re-read the {} before the maximum", context.window(filter)),
    };
    Some(Finding::new(Rule::MissingLookback, Anchor::Sql(test.span), message, help))
}
