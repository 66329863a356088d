//! `dbt-idem.facts.json`: what `audit --write-facts` saw in the warehouse. It holds no value of any row.

use super::Lookback;
use crate::error::{Error, Result};
use crate::source::{BOM, SourceFile};
use crate::sql::Name;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub const FACTS_FILE: &str = "dbt-idem.facts.json";
const VERSION: u64 = 1;
const LONGEST_DAYS: u32 = 30;
const LARGEST_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Observations {
    version: u64,
    /// By the name of the model's file.
    pub models: BTreeMap<String, Observed>,
    /// By the input's name and the column's. A type is the input's own, and so does not lapse with its reader.
    #[serde(skip)]
    input_types: FxHashMap<(Name, Name), String>,
}

/// Names are in lower case.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Observed {
    /// The model's key and inputs at the time. With others, the entry has lapsed.
    pub unique_key: Vec<String>,
    /// Each is `ref:model` or `source:source.table`.
    pub inputs: BTreeSet<String>,
    /// The first day that was compared. Nothing if all were.
    pub since: Option<String>,
    /// The type of each column of the table, as the warehouse names it.
    pub columns: BTreeMap<String, String>,
    /// The same for the columns of `inputs` that the model's filters compare.
    pub input_columns: BTreeMap<String, BTreeMap<String, String>>,
    /// Nothing if it has no key, or the query gave no rows or was not run.
    pub key: Option<ObservedKey>,
    /// How far a row was behind the newest one as it arrived, at most. Nothing if no column tells.
    pub late_minutes: Option<u32>,
    /// The table's rows whose watermark lies in the future.
    pub future_rows: u64,
    pub counts: Counts,
}

/// Of the rows that the model's query gives.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct ObservedKey {
    pub rows_of_a_key: RowsOfAKey,
    /// The columns in which rows of one key differ.
    pub differing_columns: Vec<String>,
    /// The parts of the key that are NULL in some row, of the query or of the table.
    pub null_parts: Vec<String>,
}

/// The worst that was seen of any key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowsOfAKey {
    /// Each key has one row.
    Unique,
    /// They are the same, but for run stamps and a loader's timestamp.
    Copies,
    /// They differ, and a time tells which is the latest.
    Versions,
    /// Different rows of one time share a key.
    Different,
}

/// Of the table. The last three are nothing if it was not compared with the query.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Counts {
    pub rows: u64,
    pub duplicates: u64,
    pub null_keys: u64,
    pub missing: Option<u64>,
    pub stale: Option<u64>,
    pub extra: Option<u64>,
}

impl Counts {
    /// `2 duplicate, 7 missing`, or nothing.
    pub fn faults(self) -> Option<String> {
        let all = [
            (Some(self.duplicates), "duplicate"),
            (self.missing, "missing"),
            (self.stale, "stale"),
            (self.extra, "extra"),
        ];
        let found =
            all.into_iter().filter_map(|(rows, kind)| Some(format!("{} {kind}", rows.filter(|rows| *rows > 0)?)));
        Some(found.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
    }
}

impl Default for Observations {
    fn default() -> Self {
        Self { version: VERSION, models: BTreeMap::new(), input_types: FxHashMap::default() }
    }
}

impl Observations {
    /// Those in a project's folder. There are none if it has no such file.
    pub(super) fn read(root: &Path) -> Result<Self> {
        let path = root.join(FACTS_FILE);
        if !path.exists() {
            return Ok(Self::default());
        }
        let failed =
            |cause: String| Error::in_file(&path, cause).with_help("delete it, and run `dbt-idem audit --write-facts`");
        let file = SourceFile::read(&path, LARGEST_BYTES).map_err(failed)?;
        let text = file.text.trim_start_matches(BOM);
        let document: serde_json::Value = serde_json::from_str(text).map_err(|error| failed(error.to_string()))?;
        if document["version"].as_u64().is_some_and(|version| version > VERSION) {
            return Err(Error::in_file(&path, "a later dbt-idem wrote it").with_help("upgrade dbt-idem"));
        }
        let mut read: Self = serde_json::from_str(text).map_err(|error| failed(error.to_string()))?;
        for (input, columns) in read.models.values().flat_map(|model| &model.input_columns) {
            let input = Name::new(input.split_once(':').map_or(input, |(_, name)| name));
            read.input_types.extend(columns.iter().map(|(column, kind)| ((input, Name::new(column)), kind.clone())));
        }
        Ok(read)
    }

    pub fn input_type(&self, input: Name, column: Name) -> Option<&str> {
        self.input_types.get(&(input, column)).map(String::as_str)
    }
}

impl Observed {
    /// The inputs in a model's SQL, as evaluated for its config.
    pub fn inputs_in(sql: &str) -> BTreeSet<String> {
        let is_input = |label: &&str| label.starts_with("ref:") || label.starts_with("source:");
        crate::jinja::holes(sql).filter(is_input).map(str::to_lowercase).collect()
    }

    /// The lookback that would have caught every row, up to a length that a run can still afford.
    pub fn window(&self) -> Option<Lookback> {
        Lookback::covering(self.late_minutes.filter(|minutes| *minutes > 0)?.min(LONGEST_DAYS * 24 * 60 - 1).into())
    }

    /// Whether it has not lapsed. `key` is [`crate::model::Config::unique_key`].
    pub fn is_of(&self, key: &[String], inputs: &BTreeSet<String>) -> bool {
        let parts = |key: &[String]| key.iter().map(|part| part.to_lowercase()).collect::<BTreeSet<_>>();
        parts(key) == parts(&self.unique_key) && *inputs == self.inputs
    }
}
