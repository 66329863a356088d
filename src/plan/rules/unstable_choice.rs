//! A ranking or a LIMIT has no order, so two runs can keep different rows.

use crate::plan::{Anchor, Context, Finding, Rule};
use crate::properties::choice::Choice;

pub fn unstable_choice(context: Context) -> Option<Finding> {
    let (at, what) = match context.facts.unstable_choice? {
        Choice::Ranking(at) => (at, "row of each group"),
        Choice::Limit(at) | Choice::Value(at) | Choice::Any(at) => (at, "set of rows"),
    };
    let message =
        format!("`{}` has no order that tells the rows apart, so a rerun can keep another {what}", context.quote(at));
    let finding = Finding::new(
        Rule::UnstableChoice,
        Anchor::Sql(at),
        message,
        "order by the row's time of update, or by the columns in which its copies differ",
    );
    Some(finding.by_hand("nothing shows which row is to be kept"))
}
