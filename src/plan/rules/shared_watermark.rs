//! The feeds of a UNION share one maximum, so the slower feed's rows fall behind it.

use crate::facts::{Feed, Filter};
use crate::plan::{Anchor, Context, Finding, Rule, Severity};

fn finding(filter: &Filter) -> Option<Finding> {
    let test = filter.maxima().next()?;
    let message = format!(
        "the feeds of a UNION share the table's greatest `{}`, so the new rows of a slower feed fall behind it",
        test.bound.max()?.stored_text
    );
    Some(Finding::new(
        Rule::SharedWatermark,
        Anchor::Sql(test.bound_span),
        message,
        "store which feed a row is from, and take the maximum of each feed",
    ))
}

/// Why each feed cannot be given its own maximum, if it cannot.
fn obstacle(context: Context) -> Option<&'static str> {
    let facts = context.facts;
    let feeds = || facts.filters.iter().filter(|filter| filter.feed.is_some());
    match () {
        _ if feeds().any(|filter| !matches!(filter.feed, Some(Feed::Tagged(_)))) => {
            Some("no column with a constant in each branch tells the feeds apart")
        }
        _ if facts.replaces_groups || facts.periods.is_some() || feeds().any(|filter| filter.groups.combines_rows) => {
            Some("the feeds' rows are summed or replaced together")
        }
        _ if feeds().any(|filter| !context.lacks_lookback(filter)) => {
            Some("the lookback covers a feed that is slower by less than its window")
        }
        _ if feeds().flat_map(Filter::maxima).any(|test| {
            test.bound.max().is_none_or(|max| {
                max.table.is_none_or(|table| table.query.is_some() || !test.bound_span.contains(table.span))
            })
        }) =>
        {
            Some("the feeds read their maximum from one place")
        }
        _ if feeds().any(|filter| filter.passes_when_empty) => {
            Some("the filter's test for an empty table would not cover a feed with no rows")
        }
        _ if feeds().any(|filter| filter.groups.ranks_feeds) => {
            Some("the feeds bring versions of the same rows, and a slower one would bring back old ones")
        }
        _ => None,
    }
}

/// The finding, where a lookback can bring a maximum for each feed.
pub fn tagged_feeds(context: Context) -> Option<Finding> {
    finding(context.facts.filters.iter().find(|filter| filter.feed.is_some())?).filter(|_| obstacle(context).is_none())
}

/// The finding, where it cannot.
pub fn shared_watermark(context: Context) -> Option<Finding> {
    let filter = context.facts.filters.iter().find(|filter| filter.feed.is_some())?;
    let finding = finding(filter)?.by_hand(obstacle(context)?);
    // Behind a lookback, a feed must be later than the window, which no model is safe from.
    Some(if filter.looks_back() { finding.with_severity(Severity::Note) } else { finding })
}
