//! What is known of each SQL function, from `transforms/functions.yml`, whose header explains the fields.

use super::{Type, Unit};
use crate::project::Warehouse;
use crate::sql::Name;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use std::sync::LazyLock;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    names: String,
    only: Vec<String>,
    pub kind: FunctionKind,
    pub volatility: Varies,
    pub clock_with: Option<usize>,
    pub nulls: Nulls,
    #[serde(rename = "type")]
    pub gives: Option<Gives>,
    pub role: Option<Role>,
    pub period: Option<Unit>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum FunctionKind {
    #[default]
    Scalar,
    Aggregate,
    Window,
    Table,
}

/// What its value depends on, besides its arguments.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Varies {
    #[default]
    None,
    Clock,
    Random,
    Order,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Nulls {
    #[default]
    Maybe,
    Strict,
    Never,
    Fallback,
    Made,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Gives {
    Same,
    Branches,
    #[serde(untagged)]
    Fixed(Type),
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Hash,
    Encode,
    Concat,
    ConcatWs,
    Truncate,
    Floor,
    Add,
    Subtract,
    Convert,
    Zone,
    Part,
    Difference,
    Coalesce,
    If,
    Greatest,
    Least,
    Max,
    Min,
    Pick,
    Count,
    RowNumber,
    Rank,
    FirstValue,
}

static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    serde_yaml::from_str(include_str!("../../transforms/functions.yml")).expect("the table has the fields of `Entry`")
});

static BY_NAME: LazyLock<FxHashMap<&str, Vec<&Entry>>> = LazyLock::new(|| {
    let mut by_name = FxHashMap::<_, Vec<_>>::default();
    for entry in ENTRIES.iter() {
        entry.names.split_whitespace().for_each(|name| by_name.entry(name).or_default().push(entry));
    }
    by_name
});

/// What the setting `functions` says of a project's own: it gives one value for a row, and always the same.
static VOUCHED: LazyLock<Entry> = LazyLock::new(Entry::default);

#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub name: Name,
    entry: Option<&'static Entry>,
}

impl Function {
    pub fn named(name: Name, warehouse: &Warehouse) -> Self {
        let entries = BY_NAME.get(&*name).map_or(&[][..], Vec::as_slice);
        let own = entries.iter().find(|entry| entry.only.contains(&warehouse.name));
        Self { name, entry: own.or_else(|| entries.iter().find(|entry| entry.only.is_empty())).copied() }
    }

    pub fn unknown(name: Name) -> Self {
        Self { name, entry: None }
    }

    pub fn vouched(name: Name) -> Self {
        Self { name, entry: Some(&VOUCHED) }
    }

    /// Nothing for a function that is not listed.
    pub fn entry(self) -> Option<&'static Entry> {
        self.entry
    }

    pub fn kind(self) -> Option<FunctionKind> {
        Some(self.entry?.kind)
    }

    pub fn role(self) -> Option<Role> {
        self.entry?.role
    }

    /// It is known to give one value for each row.
    pub fn is_scalar(self) -> bool {
        self.kind() == Some(FunctionKind::Scalar)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warehouses_own_entry_outranks_the_general_one() {
        let kind = |warehouse| Function::named(Name::new("flatten"), Warehouse::named(warehouse).unwrap()).kind();
        assert_eq!([kind("snowflake"), kind("duckdb")], [Some(FunctionKind::Table), Some(FunctionKind::Scalar)]);
    }

    #[test]
    fn each_entry_names_known_warehouses() {
        let mut named = ENTRIES.iter().flat_map(|entry| &entry.only);
        assert_eq!(named.find(|name| Warehouse::named(name).is_err()), None);
    }
}
