//! The model has a key that does nothing.

use crate::facts::KeyFault;
use crate::plan::{Anchor, Context, Finding, Rule};

pub fn ignored_key(context: Context) -> Option<Finding> {
    let facts = context.facts;
    let (key, message, help) = match facts.key_fault.as_ref()? {
        KeyFault::Misspelt(key) => (
            "unique",
            format!("dbt ignores the config `{key}`, so the model has no key and appends"),
            "spell it `unique_key`".to_owned(),
        ),
        KeyFault::AdapterAppends => (
            "unique_key",
            format!(
                "{} appends unless a strategy is named, so `unique_key` removes no duplicate",
                context.subject.model.warehouse.name
            ),
            "set `incremental_strategy='merge'`".to_owned(),
        ),
        KeyFault::StrategyAppends if facts.own_use.is_none() && !facts.skips_loaded && facts.side_effect.is_none() => (
            "unique_key",
            "the append strategy ignores `unique_key`, so it removes no duplicate".to_owned(),
            "use the merge strategy, or remove the key".to_owned(),
        ),
        KeyFault::NotInOutput(column) => {
            let nearest =
                crate::error::nearest(column, facts.output.incremental.columns.iter().map(|column| &*column.name));
            let help = nearest
                .map_or("name a column of the output".to_owned(), |nearest| format!("did you mean `{nearest}`?"));
            (
                "unique_key",
                format!("the key `{column}` is not a column of the model, so an incremental run fails"),
                help,
            )
        }
        KeyFault::StrategyAppends | KeyFault::Volatile { .. } => return None,
    };
    Some(
        Finding::new(Rule::IgnoredKey, Anchor::Config(key), message, help)
            .by_hand("matching on the key changes which rows the table keeps"),
    )
}
