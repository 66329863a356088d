//! What the names of columns and tables suggest.
//!
//! A name may always hold a fix back. It can enable one only for the grain, the type of a watermark and the order of
//! versions, and the fact is then assumed.

use crate::properties::Evidence;
use crate::properties::keys::{Keyed, Rows};
use crate::relational::Unit;
use crate::sql::Name;

/// Written by a loader as it stores a row.
pub fn is_loader_time(column: &Name) -> bool {
    matches!(
        &**column,
        "_fivetran_synced"
            | "_airbyte_extracted_at"
            | "_airbyte_emitted_at"
            | "_airbyte_normalized_at"
            | "_airbyte_loaded_at"
            | "_sdc_batched_at"
            | "_sdc_received_at"
            | "_sdc_extracted_at"
            | "__hevo__ingested_at"
            | "__hevo__loaded_at"
            | "_peerdb_synced_at"
            | "_inserted_timestamp"
            | "_loaded_at"
            | "_etl_loaded_at"
            | "_ingested_at"
            | "_extracted_at"
    )
}

fn has_any(column: &Name, words: &[&str]) -> bool {
    column.words().any(|word| words.contains(&word))
}

/// A time that is named with these words and nothing more, but perhaps for one of the `tables` that its row comes from.
fn is_own_time(column: &Name, words: &[&str], tables: &[&str]) -> bool {
    let is_of_table =
        |word: &str| tables.iter().any(|table| entity_words(table).last().is_some_and(|last| is_plural_of(last, word)));
    let is_plain = |word: &str| {
        TIME_WORDS.contains(&word)
            || ["last", "row", "record", "utc", "source", "src", "sys", "etl", "dbt"].contains(&word)
    };
    has_any(column, words)
        && suggests_time(column)
        && column.words().all(|word| words.contains(&word) || is_plain(word) || is_of_table(word))
}

/// The time of a row's own last change: `updated_at`, and not `password_changed_at`.
pub fn is_update_time(column: &Name, tables: &[&str]) -> bool {
    let run_together = [
        "updatedat",
        "updatedon",
        "modifiedat",
        "modifiedon",
        "modifieddate",
        "lastmodifieddate",
        "lastupdated",
        "systemmodstamp",
    ];
    run_together.contains(&&**column) || is_own_time(column, &UPDATE_WORDS, tables)
}

/// The time at which a row was loaded, which orders its versions if nothing else does.
pub fn is_load_time(column: &Name) -> bool {
    is_loader_time(column) || is_own_time(column, &LOAD_WORDS, &[])
}

/// It has to do with some change or load.
pub fn is_change_word(column: &Name) -> bool {
    has_any(column, &UPDATE_WORDS) || has_any(column, &LOAD_WORDS)
}

/// All versions of a row share it.
pub fn is_creation_time(column: &Name) -> bool {
    has_any(column, &["created", "creation", "create", "createdat", "createddate"])
}

/// A row has one value of it after another.
pub fn is_state(column: &Name) -> bool {
    has_any(column, &["status", "state", "stage", "tier"])
}

/// It comes from a change feed, whose record of a deletion may have nothing but the key.
pub fn is_change_marker(column: &Name) -> bool {
    matches!(
        column.trim_start_matches('_'),
        "op" | "operation" | "change_type" | "cdc_operation" | "ab_cdc_deleted_at" | "sdc_deleted_at"
    ) || &**column == "__deleted"
}

pub fn is_deletion_flag(column: &Name) -> bool {
    has_any(column, &["deleted", "isdeleted"])
}

/// It cannot be sorted or hashed.
pub fn is_shape(column: &Name) -> bool {
    has_any(column, &["geom", "geog", "geometry", "geography"])
}

/// The unit of `period`, if it is named as one of `time`: `block_date` of `block_time`.
pub fn period_of(period: &Name, time: &Name) -> Option<Unit> {
    let stem = |column: &'_ Name| {
        column
            .words()
            .filter(|word| !TIME_WORDS.contains(word) && !["evt", "call", "utc"].contains(word))
            .map(Name::new)
            .collect::<Vec<_>>()
    };
    let unit = period.words().find_map(|word| {
        if word == "date" { Some(Unit::Day) } else { Unit::parse(word).filter(|unit| word == unit.name()) }
    })?;
    (period != time && suggests_time(time) && (stem(period) == stem(time) || stem(period).is_empty())).then_some(unit)
}

const UPDATE_WORDS: [&str; 5] = ["updated", "update", "modified", "modification", "changed"];
const LOAD_WORDS: [&str; 7] = ["loaded", "load", "synced", "ingested", "ingestion", "extracted", "uploaded"];
const TIME_WORDS: [&str; 16] = [
    "at",
    "on",
    "date",
    "time",
    "timestamp",
    "datetime",
    "ts",
    "tstamp",
    "dttm",
    "dts",
    "day",
    "hour",
    "week",
    "month",
    "minute",
    "synced",
];

pub fn suggests_time(column: &Name) -> bool {
    let words: Vec<&str> =
        column.words().filter(|word| !["utc", "tz", "ntz", "local", "start", "end"].contains(word)).collect();
    let is_sure = |word: &&str| ["date", "timestamp", "datetime", "tstamp"].contains(word);
    // `UpdatedAt`, `SystemModstamp`, `LastModifiedDate`.
    let run_together = ["edat", "edon", "date", "stamp", "datetime", "time"].iter().any(|end| column.ends_with(end))
        && !column.ends_with("update");
    suggests_other(column).is_none()
        && (words
            .last()
            .is_some_and(|last| TIME_WORDS.contains(last) || ["modified", "updated", "created"].contains(last))
            || words.iter().any(is_sure)
            || run_together)
}

/// A number or text, by its name.
pub fn suggests_other(column: &Name) -> Option<&'static str> {
    let last = column.words().next_back()?;
    let is_number = matches!(
        last,
        "id" | "key"
            | "sk"
            | "number"
            | "num"
            | "no"
            | "seq"
            | "index"
            | "version"
            | "height"
            | "slot"
            | "offset"
            | "int"
            | "year"
            | "checkpoint"
            | "sequence"
    ) || column.words().any(|word| {
        matches!(
            word,
            "epoch"
                | "unix"
                | "unixtime"
                | "ms"
                | "millis"
                | "micros"
                | "usec"
                | "nanos"
                | "ns"
                | "sec"
                | "secs"
                | "seconds"
                | "yyyymmdd"
                | "yyyymm"
        )
    });
    if is_number {
        Some("a number")
    } else {
        matches!(last, "str" | "string" | "text" | "iso" | "suffix").then_some("text")
    }
}

/// It holds whole days, or longer periods.
pub fn suggests_date(column: &Name) -> bool {
    column.words().any(|word| matches!(word, "date" | "day" | "dt" | "ds" | "week" | "month"))
}

/// A date, batch or block, which many rows share.
pub fn is_period(column: &Name) -> bool {
    suggests_time(column)
        || is_batch(column)
        || is_made_of(column, &["date", "day", "dt", "ds", "year", "quarter", "month", "week", "period"])
}

/// Rows that share it are loaded together.
pub fn is_batch(column: &Name) -> bool {
    is_made_of(
        column,
        &["batch", "block", "partition", "load", "run", "snapshot", "file", "slot", "epoch", "invocation", "ledger"],
    )
}

fn is_made_of(column: &Name, wanted: &[&str]) -> bool {
    let is_filler = |word: &&str| {
        ["id", "number", "num", "key", "name", "height", "dlt", "dbt", "etl", "source", "dim", "by", "sequence"]
            .contains(word)
    };
    let mut words = column.words().filter(|word| !is_filler(word)).peekable();
    words.peek().is_some() && words.all(|word| wanted.contains(&word))
}

/// A block, a batch or a transaction of a ledger: all of its rows have one time, and arrive at once.
pub fn is_written_at_once(column: &Name) -> bool {
    is_batch(column) || has_any(column, &["tx", "txn", "transaction"]) && has_any(column, &["hash", "tx"])
}

/// Rows that share it are written together, so a filter on time does not part them.
pub fn is_transaction(column: &Name) -> bool {
    column.words().any(|word| {
        matches!(
            word,
            "tx" | "txn"
                | "transaction"
                | "hash"
                | "block"
                | "trace"
                | "log"
                | "event"
                | "evt"
                | "request"
                | "message"
                | "signature"
        )
    })
}

fn is_plural_of(plural: &str, singular: &str) -> bool {
    let ends = |stem: Option<&str>, end: &str| stem.is_some_and(|stem| plural.strip_suffix(end) == Some(stem));
    plural == singular
        || ends(Some(singular), "s")
        || ends(Some(singular), "es")
        || ends(singular.strip_suffix('y'), "ies")
}

/// The words of a table's name, without those at its end that name a layer of the project.
fn entity_words(table: &str) -> Vec<&str> {
    const LAYERS: [&str; 24] = [
        "base",
        "source",
        "src",
        "raw",
        "stg",
        "staging",
        "stage",
        "staged",
        "incremental",
        "inc",
        "dedupe",
        "deduped",
        "clean",
        "cleaned",
        "final",
        "silver",
        "bronze",
        "gold",
        "fact",
        "fct",
        "dim",
        "enriched",
        "xf",
        "latest",
    ];
    let is_layer = |word: &&str| {
        LAYERS.contains(word)
            || *word == "current"
            || word.strip_prefix('v').is_some_and(|digits| digits.parse::<u32>().is_ok())
    };
    let mut words: Vec<&str> = table.split('_').filter(|word| !word.is_empty()).collect();
    while words.pop_if(|word| is_layer(&&**word)).is_some() {}
    words
}

/// What a column is the id of: `order` for `order_id`, and nothing for `id` itself.
fn identified(column: &Name) -> Option<Vec<&str>> {
    let mut words: Vec<&str> = column.words().collect();
    match words.pop()? {
        "id" | "uuid" | "guid" | "pk" => {}
        "key" | "sk" | "code" | "number" | "no" if !words.is_empty() => {}
        // `orderid`
        word if words.is_empty() => words.push(word.strip_suffix("id").or(word.strip_prefix("id"))?),
        _ => return None,
    }
    words.retain(|word| !matches!(*word, "dim" | "fct"));
    Some(words)
}

/// `id`, `order_id` in `stg_orders`, or `session_number` in `sessions`.
pub fn is_identity(column: &Name, table: &str) -> bool {
    let table = entity_words(table);
    identified(column).is_some_and(|entity| {
        entity.len() <= table.len()
            && entity.iter().rev().zip(table.iter().rev()).all(|(word, table)| is_plural_of(table, word))
    })
}

/// Whether a table is named as if it had several rows for a key with these columns: `order_lines` for `order_id`.
pub fn suggests_finer(table: &str, key: &[Name]) -> bool {
    const OVER_TIME: [&str; 11] = [
        "history",
        "hist",
        "versions",
        "snapshot",
        "snapshots",
        "scd",
        "scd2",
        "changelog",
        "audit",
        "daily",
        "monthly",
    ];
    let words = entity_words(table);
    let is_of_part = |column: &Name| {
        identified(column)
            .and_then(|entity| entity.last().copied())
            .is_some_and(|entity| words.iter().any(|word| is_plural_of(word, entity)))
    };
    let names_rows = key
        .iter()
        .any(|column| is_identity(column, table) && identified(column).is_some_and(|entity| !entity.is_empty()));
    !names_rows && (key.iter().any(is_of_part) || words.last().is_some_and(|last| OVER_TIME.contains(last)))
}

/// A column by which the rows of one key differ on purpose: those of a history, or the lines of an order.
pub fn tells_rows_apart(column: &Name, key: &[Name]) -> bool {
    const PARTS: [&str; 9] = ["line", "item", "leg", "position", "step", "installment", "index", "ordinal", "part"];
    const COUNTS: [&str; 8] = ["no", "number", "num", "nr", "id", "index", "idx", "seq"];
    let words: Vec<&str> = column.words().collect();
    let counts_parts = match words[..] {
        [only] => ["line", "leg", "ordinal"].contains(&only),
        [.., part, count] => {
            PARTS.contains(&part) && COUNTS.contains(&count) && (count != "id" || part == "line") || count == "index"
        }
        [] => false,
    };
    counts_parts
        || is_history(column)
            && !key.iter().any(|part| is_history(part) || suggests_time(part) || is_version_counter(part))
}

/// Other group terms that may well depend on the key, such as `user_name` beside `user_id`, show no defect.
pub fn without_dependents(keyed: Keyed) -> Keyed {
    let describes = |missing: &Name| {
        let shares_word = |known: &Name| {
            identified(known).is_some_and(|entity| {
                entity.is_empty() || entity.iter().any(|word| missing.words().any(|own| own == *word))
            })
        };
        keyed.beside.iter().any(shares_word)
            || has_any(missing, &["name", "symbol", "label", "description", "title", "decimals"])
            || is_period(missing)
                && keyed.beside.iter().any(|known| is_period(known) || is_transaction(known) || is_batch(known))
    };
    // Where most terms are not in the key, they are there only to be selected.
    // Which columns an id settles is for an upstream model's own tests to show.
    let is_beside_an_id = matches!(keyed.evidence, Evidence::Upstream(..))
        && keyed.beside.iter().any(is_entity)
        && !keyed.missing.iter().any(is_period);
    let is_description = is_beside_an_id
        || keyed.missing.iter().all(describes)
        || keyed.missing.len() > keyed.beside.len().max(2)
        || keyed.beside.iter().any(is_transaction);
    match keyed.rows {
        Rows::Several if !keyed.missing.is_empty() && is_description => Keyed { rows: Rows::Grouped, ..keyed },
        _ => keyed,
    }
}

pub fn is_partition(column: &Name, config: &crate::model::Config) -> bool {
    config.partitions().iter().any(|(partition, _)| Name::new(partition) == *column)
}

/// It has a value for each user, order or the like, and not just a few.
pub fn is_entity(column: &Name) -> bool {
    let is_last = |word| {
        matches!(
            word,
            "key"
                | "sk"
                | "pk"
                | "number"
                | "no"
                | "email"
                | "address"
                | "hash"
                | "sku"
                | "user"
                | "username"
                | "customer"
                | "account"
                | "wallet"
        )
    };
    column.ends_with("id") || column.words().next_back().is_some_and(is_last)
}

/// A number that grows with each change to a row.
pub fn is_version_counter(column: &Name) -> bool {
    let mut words = column.words().filter(|word| {
        !matches!(
            *word,
            "row" | "record" | "cdc" | "ab" | "sdc" | "kafka" | "change" | "commit" | "number" | "num" | "no" | "id"
        )
    });
    matches!(
        (words.next(), words.next()),
        (Some("version" | "revision" | "lsn" | "scn" | "seq" | "sequence" | "offset" | "rowversion"), None)
    )
}

/// `is_active`, `has_paid`, `deleted_flag`.
pub fn is_flag(column: &Name) -> bool {
    column.words().any(|word| matches!(word, "is" | "has" | "was" | "flag" | "bool"))
}

/// A column of a table that keeps each version of a row.
fn is_history(column: &Name) -> bool {
    matches!(
        &**column,
        "dbt_scd_id" | "dbt_valid_to" | "valid_to" | "valid_until" | "effective_to" | "is_current" | "is_latest"
    )
}
