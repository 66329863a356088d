//! What the strategy does with a row that the table has already.

use super::key::KeyPart;
use super::{Subject, names};
use crate::model::Strategy;
use crate::project::yaml;
use crate::properties::volatility::{Volatility, volatility};
use crate::properties::{Evidence, Fact, Query, lineage};
use crate::relational::{Op, Role, Term, Unit};
use crate::sql::{Name, Span};

/// Why the key does not do what its author means it to.
#[derive(Clone, Debug)]
pub enum KeyFault {
    /// The config that was meant to be `unique_key`.
    Misspelt(String),
    AdapterAppends,
    StrategyAppends,
    NotInOutput(Name),
    Volatile {
        column: Name,
        source: &'static str,
        at: Option<Span>,
    },
}

pub(super) fn replaces(
    subject: &Subject,
    key: &[KeyPart],
    query: &Query,
    is_filtered: bool,
) -> (Fact, Option<KeyFault>) {
    let (config, warehouse) = (subject.config, subject.model.warehouse);
    if let Some(key) = ["incremental_strategy", "unique_key", "**"].into_iter().find(|key| config.doubt(key).is_some())
    {
        return (Fact::unknown(Evidence::ComputedConfig(if key == "**" { "config(**...)" } else { key })), None);
    }
    let strategy = config.strategy(subject.model);
    let name = || strategy.name().to_owned();
    let listed = |names: Vec<String>| crate::jinja::shorten(&names.join(", "));
    let partitions = listed(config.partitions().into_iter().map(|(name, _)| name).collect());
    let is_default = config.text("incremental_strategy").is_empty() && !yaml::is_true(config.get("inserts_only"));
    match &strategy {
        Strategy::Custom(name) => (Fact::unknown(Evidence::CustomStrategy(name.clone())), None),
        Strategy::InsertOverwrite if warehouse.overwrites_table || partitions.is_empty() => {
            (Fact::contradicted(Evidence::OverwritesTable), None)
        }
        Strategy::InsertOverwrite => (Fact::proved(Evidence::OverwritesPartitions(name(), partitions)), None),
        Strategy::Microbatch => (
            Fact::proved(Evidence::OverwritesPartitions(name(), crate::jinja::shorten(config.text("event_time")))),
            None,
        ),
        Strategy::Append if merges_by_engine(subject) => (
            Fact::assumed(Evidence::EngineKey(crate::jinja::shorten(
                &yaml::strings(config.get("order_by")).join(", "),
            ))),
            None,
        ),
        Strategy::Append if key.is_empty() => {
            let is_misspelt = |key: &&str| {
                *key != "unique_key"
                    && strsim::damerau_levenshtein(&key.to_lowercase().replace(['-', ' '], "_"), "unique_key") <= 2
            };
            (
                Fact::contradicted(Evidence::NoKey),
                config.keys().find(is_misspelt).map(|key| KeyFault::Misspelt(key.to_owned())),
            )
        }
        Strategy::Append if is_default => {
            (Fact::contradicted(Evidence::AdapterIgnoresKey(warehouse.name.clone())), Some(KeyFault::AdapterAppends))
        }
        Strategy::Append => (
            Fact::contradicted(Evidence::StrategyIgnoresKey(name())),
            Some(KeyFault::StrategyAppends).filter(|_| config.text("engine").is_empty()),
        ),
        Strategy::Merge | Strategy::DeleteInsert => {
            let faults =
                key.iter().flat_map(|part| &part.columns).filter_map(|column| fault_in(*column, query, is_filtered));
            faults
                .min_by_key(|(fact, _)| fact.status)
                .unwrap_or_else(|| (Fact::proved(Evidence::KeyedStrategy(name(), listed(config.unique_key()))), None))
        }
    }
}

/// A ClickHouse table engine that merges the rows of a key by itself.
pub(super) fn merges_by_engine(subject: &Subject) -> bool {
    subject.config.text("engine").contains("Replacing")
}

fn fault_in(column: Name, query: &Query, is_filtered: bool) -> Option<(Fact, Option<KeyFault>)> {
    let Some(term) = query.column(column) else {
        return Some((Fact::contradicted(Evidence::KeyNotInOutput(column)), Some(KeyFault::NotInOutput(column))));
    };
    let leaves = || lineage::leaves(query, term).into_iter();
    let at = leaves()
        .find(|leaf| volatility(query, leaf.term) != Volatility::Steady)
        .and_then(|leaf| Some(query.plan.scalar(leaf.term)?.span));
    // A key on the day of the run is how people take a daily snapshot.
    let is_instant = |leaf: lineage::Origin| {
        let is_day = |part: Term| matches!(query.plan.scalar(part), Some(scalar) if matches!(scalar.op, Op::Clock(Unit::Day) | Op::Truncate { .. }));
        leaf.unit < Unit::Hour
            && volatility(query, leaf.term) == Volatility::Stamp
            && lineage::is_constant(query, leaf.term)
            && !names::suggests_date(&column)
            && !lineage::sources(query, [leaf.term]).into_iter().any(is_day)
    };
    let source = match volatility(query, term) {
        Volatility::Unknown(function) => {
            return Some((Fact::unknown(Evidence::UnknownFunction(function)).at(at), None));
        }
        Volatility::Random if at.is_some() => "a random value",
        Volatility::Random => "a value that an upstream model makes anew in each run",
        Volatility::Stamp if leaves().any(is_instant) => "the run's clock or id",
        _ if is_filtered && is_renumbered(query, term) => "a row number",
        Volatility::Stamp | Volatility::Steady => return None,
    };
    Some((
        Fact::contradicted(Evidence::VolatileKey(column, source)).at(at),
        Some(KeyFault::Volatile { column, source, at }),
    ))
}

/// It counts all rows of a table, so a new row can take an old one's number. A calendar reads no table.
pub(super) fn is_renumbered(query: &Query, term: Term) -> bool {
    let counts_all = |leaf: &lineage::Origin| {
        leaf.unit == Unit::Instant
            && query.plan.has_part(leaf.term, &mut |_, part| {
                matches!(&part.op, Op::Window(_, over) if over.partition.is_empty())
                    && matches!(part.role(), Some(Role::RowNumber | Role::Rank))
            })
            && !query.plan.has_part(leaf.term, &mut |_, part| {
                matches!(part.op, Op::Shift(_) | Op::Subquery { .. }) || part.role() == Some(Role::Add)
            })
    };
    query.plan.scans().next().is_some() && lineage::leaves(query, term).iter().any(counts_all)
}

/// The configs that bear on a merge and are known to leave a re-read row matched with its copy.
const HARMLESS: [&str; 17] = [
    "incremental_strategy",
    "incremental_predicates",
    "predicates",
    "merge_update_columns",
    "merge_exclude_columns",
    "merge_with_schema_evolution",
    "merge_skip_unchanged",
    "partition_by",
    "partitioned_by",
    "partition_expiration_days",
    "require_partition_filter",
    "copy_partitions",
    "time_ingestion_partitioning",
    "partitions_limit",
    "inserts_only",
    "insert_condition_in_batches",
    "incremental_apply_config_changes",
];

/// Any other config whose name has one of these words may change what the merge does.
const OF_MERGES: [&str; 11] = [
    "merge",
    "update",
    "insert",
    "delete",
    "match",
    "matched",
    "condition",
    "predicates",
    "partitions",
    "replace",
    "overwrite",
];

/// A config that changes what the merge does with a row.
pub(super) fn limit(subject: &Subject) -> Option<Fact> {
    let config = subject.config;
    let is_set = |key: &&str| !config.get(key).is_null() && yaml::boolean(config.get(key)) != Some(false);
    let bears_on_merge = |key: &&str| !HARMLESS.contains(key) && key.split('_').any(|word| OF_MERGES.contains(&word));
    Some(Fact::unknown(Evidence::LimitedUpdate(config.keys().filter(bears_on_merge).filter(is_set).min()?.to_owned())))
}

/// What `insert_overwrite` and `microbatch` replace together: output columns, each with the unit that a partition spans.
pub(super) fn partitions(subject: &Subject, query: &Query) -> Vec<(Term, Unit)> {
    let one = |(written, granularity): (String, Option<String>)| {
        let part = KeyPart::parse(&written, subject.model.warehouse);
        // A range of numbers is no unit of time, and no filter is aligned to it.
        let unit = granularity.map_or(Some(part.unit), |granularity| Unit::parse(&granularity));
        let month = written.to_ascii_lowercase().contains("yyyymm(").then_some(Unit::Month);
        let column = part.columns.first().filter(|_| part.is_column || part.unit > Unit::Instant || month.is_some())?;
        Some((query.column(*column)?, month.or(unit)?))
    };
    subject.config.partitions().into_iter().filter_map(one).collect()
}
