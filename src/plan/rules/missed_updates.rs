//! A change that the filter does not look at never reaches the table.

use crate::facts::Updates;
use crate::plan::{Anchor, Context, Finding, Rule, Severity};

pub fn missed_updates(context: Context) -> Option<Finding> {
    let updates = context.facts.updates.as_ref()?;
    let (at, message, help) = match updates {
        Updates::Joined { table, at, shown } => (
            at,
            format!(
                "no filter looks at `{table}`, so when one of its rows changes, the rows that were loaded keep the old values"
            ),
            shown.map_or("join it downstream, if the table is to show today's values".to_owned(), |time| {
                format!("also read the rows whose `{time}` there is new, or join it downstream")
            }),
        ),
        Updates::Created { column, at, shown } => (
            at,
            format!(
                "the filter is on `{column}`, so a row that changes after its window has passed is never read again"
            ),
            shown.map_or("if rows change, filter on the time of the change".to_owned(), |time| {
                format!("filter on `{time}`")
            }),
        ),
    };
    let finding = Finding::new(Rule::MissedUpdates, Anchor::Sql(*at), message, help)
        .by_hand("nothing shows whether old rows are to follow such a change");
    Some(if updates.is_shown() { finding.with_severity(Severity::Warning) } else { finding })
}
