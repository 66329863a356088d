//! A row that is deleted in the source stays in the table.

use crate::facts::Deletes;
use crate::plan::{Anchor, Context, Finding, Rule, Severity};

pub fn missed_deletes(context: Context) -> Option<Finding> {
    let facts = context.facts;
    // A hook or the merge itself may delete them.
    if facts.side_effect.is_some() || facts.merge_limit.is_some() || facts.own_use.is_some() || !facts.matches_on_key()
    {
        return None;
    }
    let finding = match facts.deletes.as_ref()? {
        Deletes::Filtered { flag, at } => Finding::new(
            Rule::MissedDeletes,
            Anchor::Sql(*at),
            format!("a row that gets `{flag}` is left out before the merge, so its old copy stays in the table"),
            format!("load those rows with `{flag}`, and leave them out downstream or delete them in a `post_hook`"),
        )
        .with_severity(Severity::Warning),
        Deletes::Rejected(at) => Finding::new(
            Rule::MissedDeletes,
            Anchor::Sql(*at),
            format!("if a key's new row fails `{}`, its old row stays in the table", context.quote(*at)),
            "load those rows too, and leave them out downstream or delete them in a `post_hook`",
        ),
        Deletes::PutOut(at) => Finding::new(
            Rule::MissedDeletes,
            Anchor::Sql(*at),
            "a row that this ranking drops for a newer one stays in the table, unless the two have one key",
            "make the ranking's partition the key, if the table is to hold only the first rows",
        ),
        Deletes::Unseen => Finding::new(
            Rule::MissedDeletes,
            Anchor::Config("materialized"),
            "each run reads every row, yet one that is deleted in the source stays in the table",
            "make it a table, unless it is meant to keep deleted rows",
        ),
    };
    Some(finding.by_hand("nothing shows whether deleted rows are to be kept"))
}
