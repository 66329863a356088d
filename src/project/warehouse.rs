//! The table of warehouses, from `transforms/warehouses.yml`.

use crate::error::{Error, Result};
use crate::sql::Lexicon;
use serde::Deserialize;
use std::collections::HashMap;
use std::sync::LazyLock;

/// The fields are explained at the top of the table.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Warehouse {
    pub name: String,
    /// sqlparser's name for it.
    pub dialect: String,
    pub parent_adapter: Option<String>,
    pub names_keep_case: bool,
    pub unit_comes_last: bool,
    pub default_strategy: String,
    pub null_safe_merge: NullSafety,
    pub null_safe_delete: bool,
    pub qualify: bool,
    pub qualify_needs_alias: bool,
    pub aliases_in_where: bool,
    pub aliases_in_select: bool,
    pub aliases_come_first: bool,
    pub rows_from_select: bool,
    pub functions_write: bool,
    pub casts_give_null: bool,
    pub merge_refuses_two: bool,
    pub has_delete_insert: bool,
    pub always_overwrites: bool,
    pub nested_with: bool,
    pub concat_skips_nulls: bool,
    pub max_by_skips_nulls: bool,
    pub top_with_ties: bool,
    pub drop_column: Option<String>,
    pub hours_from_date: bool,
    pub null_max_is_zero: bool,
    pub overwrites_table: bool,
    pub cannot_partition_by_float: bool,
    pub boolean_has_no_text: bool,
    pub text_is_rounded: bool,
    pub inexact_text: Vec<InexactText>,
    pub prunes_on_constants: bool,
    pub alters_iceberg_apart: bool,
    pub ties_in_select: bool,
    pub row_in_select: bool,
    pub row_is_hash: bool,
    pub config_keys: Vec<String>,
    pub lexicon: Lexicon,
    spellings: HashMap<Spelling, Option<String>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum NullSafety {
    Always,
    Flag,
    #[default]
    Never,
}

/// A way in which a value's text can fail to stand for it.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InexactText {
    Digits,
    Zone,
    AnyZone,
    Letters,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "snake_case")]
pub enum Spelling {
    Minus,
    Pasted,
    Floor,
    Trunc,
    Least,
    Latest,
    Same,
    Ties,
    Row,
    Quoted,
    Pack,
    Unpack,
    AddColumn,
}

static TABLE: LazyLock<Vec<Warehouse>> = LazyLock::new(|| {
    let mut table =
        super::yaml::parse(include_str!("../../transforms/warehouses.yml")).expect("the table is valid YAML");
    serde_json::from_value(table["warehouses"].take()).expect("the table has the fields of `Warehouse`")
});

impl Warehouse {
    pub fn all() -> &'static [Warehouse] {
        &TABLE
    }

    pub fn named(name: &str) -> Result<&'static Warehouse> {
        let found = TABLE.iter().find(|warehouse| warehouse.name.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| {
            Error::unknown("warehouse", name, &TABLE.iter().map(|w| w.name.as_str()).collect::<Vec<_>>())
        })
    }

    /// The template of a spelling, if the warehouse has one.
    pub fn spelling(&self, spelling: Spelling) -> Option<&str> {
        self.spellings.get(&spelling)?.as_deref()
    }
}
