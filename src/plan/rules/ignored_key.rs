//! The model has a key that does nothing.

use crate::analysis::Evidence;
use crate::model::Strategy;
use crate::plan::{Anchor, Context, Finding, Rule};

pub fn ignored_key(context: Context) -> Option<Finding> {
    let (facts, config) = (context.facts, context.subject.config);
    let finding = |key, message: String, help: &str| {
        Some(
            Finding::new(Rule::IgnoredKey, Anchor::Config(key), message, help)
                .by_hand("matching on the key changes which rows the table keeps"),
        )
    };
    match &facts.replaces.evidence {
        Evidence::NoKey => {
            let is_misspelt = |key: &&str| {
                strsim::damerau_levenshtein(&key.to_lowercase().replace(['-', ' '], "_"), "unique_key") <= 2
            };
            let misspelt = config.keys().find(is_misspelt).filter(|key| *key != "unique_key")?;
            finding(
                "unique",
                format!("dbt ignores the config `{misspelt}`, so the model has no key and appends"),
                "spell it `unique_key`",
            )
        }
        Evidence::AdapterIgnoresKey(adapter) => finding(
            "unique_key",
            format!("{adapter} appends unless a strategy is named, so `unique_key` removes no duplicate"),
            "set `incremental_strategy='merge'`",
        ),
        // ClickHouse's table engines use the key themselves, and an inherited key is not this model's claim.
        Evidence::StrategyIgnoresKey(_)
            if facts.strategy == Strategy::Append && config.text("engine").is_empty() && facts.own_use.is_none() =>
        {
            finding(
                "unique_key",
                "the append strategy ignores `unique_key`, so it removes no duplicate".to_owned(),
                "use the merge strategy, or remove the key",
            )
        }
        Evidence::KeyNotInOutput(column) => {
            let names = facts.output.incremental.columns.iter().map(|column| &*column.name);
            let help = crate::error::nearest(column, names)
                .map_or("name a column of the output".to_owned(), |nearest| format!("did you mean `{nearest}`?"));
            finding(
                "unique_key",
                format!("the key `{column}` is not a column of the model, so an incremental run fails"),
                &help,
            )
        }
        _ => None,
    }
}
