//! `dbt-idem.yml`, and the same keys under a model's `meta.dbt_idem`.

use super::{Lookback, Warehouse, repository_root, yaml};
use crate::error::{Error, Result};
use serde_json::{Map, Value as Json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A fact that the user can vouch for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assertion {
    RereadsReplace,
    KeyIsGrain,
    KeysNotNull,
    WatermarkIsTime,
    WindowHoldsGroups,
    RereadIsHarmless,
}

impl Assertion {
    const ALL: [Self; 6] = [
        Self::RereadsReplace,
        Self::KeyIsGrain,
        Self::KeysNotNull,
        Self::WatermarkIsTime,
        Self::WindowHoldsGroups,
        Self::RereadIsHarmless,
    ];

    pub fn key(self) -> &'static str {
        match self {
            Self::RereadsReplace => "rereads_replace",
            Self::KeyIsGrain => "key_is_grain",
            Self::KeysNotNull => "keys_not_null",
            Self::WatermarkIsTime => "watermark_is_time",
            Self::WindowHoldsGroups => "window_holds_groups",
            Self::RereadIsHarmless => "reread_is_harmless",
        }
    }
}

/// What can be set for one model.
#[derive(Clone, Debug, Default)]
pub struct ModelSettings {
    pub lookback: Option<Lookback>,
    /// Output columns that order a key's versions, the greatest first.
    pub order_by: Vec<String>,
    pub skips_tie_breaks: bool,
    pub ignore_rules: Vec<String>,
    /// Each value, and whether it was said of this model alone.
    pub assertions: BTreeMap<Assertion, (bool, bool)>,
    /// Its entry in the facts file, unless that has lapsed.
    pub observed: Option<super::Observed>,
}

impl ModelSettings {
    /// How far back a new lookback reads: as is set, or else far enough for the rows that an audit saw.
    pub fn window(&self, default: Lookback) -> Lookback {
        self.lookback
            .unwrap_or(self.observed.as_ref().and_then(|seen| seen.window()).map_or(default, |seen| seen.max(default)))
    }

    /// A model's own lookback is too short if it has fewer seconds.
    pub fn least_seconds(&self) -> Option<i64> {
        let seen = self
            .observed
            .as_ref()
            .and_then(|seen| Some(seen.window()?.seconds().min(i64::from(seen.late_minutes?) * 60)));
        self.lookback.map(Lookback::seconds).or(seen)
    }

    pub fn keys() -> Vec<&'static str> {
        ["lookback", "order_by", "break_ties", "ignore_rules"]
            .into_iter()
            .chain(Assertion::ALL.map(Assertion::key))
            .collect()
    }

    /// Lays a `dbt_idem` mapping over these settings.
    pub fn overlay(&mut self, meta: &Json, of_one_model: bool) -> Result<()> {
        mapping(meta)?.try_for_each(|(key, value)| self.set(key, value, of_one_model, &[]))
    }

    fn set(&mut self, key: &str, value: &Json, of_one_model: bool, other_keys: &[&'static str]) -> Result<()> {
        match key {
            "lookback" => self.lookback = Some(yaml::text(value).parse()?),
            "order_by" => self.order_by = names(key, value)?,
            "break_ties" => self.skips_tie_breaks = !boolean(key, value)?,
            "ignore_rules" => self.ignore_rules.extend(names(key, value)?),
            _ => {
                let assertion = Assertion::ALL.into_iter().find(|assertion| assertion.key() == key);
                let assertion =
                    assertion.ok_or_else(|| Error::unknown("setting", key, &[other_keys, &Self::keys()].concat()))?;
                self.assertions.insert(assertion, (boolean(key, value)?, of_one_model));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The file that they were read from.
    pub path: Option<PathBuf>,
    pub warehouses: Vec<&'static Warehouse>,
    pub rules: Vec<String>,
    pub select: Vec<String>,
    pub exclude: Vec<String>,
    pub baseline: Option<PathBuf>,
    /// The project's own SQL functions that give the same value for the same arguments, one row at a time.
    pub functions: Vec<String>,
    pub model: ModelSettings,
}

impl Settings {
    pub const PROJECT_KEYS: [&'static str; 6] = ["warehouse", "rules", "select", "exclude", "baseline", "functions"];

    /// The nearest `dbt-idem.yml` from the project's folder up to the top of its repository.
    pub fn find(project: &Path) -> Result<Self> {
        let top = repository_root(project);
        let folders = project.ancestors().take_while(|folder| top.is_none_or(|top| folder.starts_with(top)));
        let names = folders.flat_map(|folder| ["dbt-idem.yml", "dbt-idem.yaml"].map(|name| folder.join(name)));
        match names.into_iter().find(|path| path.is_file()) {
            Some(path) => Self::from_yaml(&yaml::read(&path)?, &path).map_err(|error| error.within(&path)),
            None => Ok(Self::default()),
        }
    }

    fn from_yaml(document: &Json, path: &Path) -> Result<Self> {
        let mut settings = Self { path: Some(path.to_owned()), ..Self::default() };
        for (key, value) in mapping(document)? {
            match key.as_str() {
                "warehouse" => {
                    settings.warehouses =
                        names(key, value)?.iter().map(|name| Warehouse::named(name)).collect::<Result<_>>()?;
                }
                "rules" => settings.rules = names(key, value)?,
                "functions" => settings.functions = names(key, value)?,
                "select" => settings.select = strings(key, value)?,
                "exclude" => settings.exclude = strings(key, value)?,
                "baseline" => {
                    let name = value.as_str().ok_or_else(|| Error::new("`baseline` must be a file's path"))?;
                    settings.baseline = path.parent().map(|folder| folder.join(name));
                }
                _ => settings.model.set(key, value, false, &Self::PROJECT_KEYS)?,
            }
        }
        Ok(settings)
    }
}

fn mapping(value: &Json) -> Result<impl Iterator<Item = (&String, &Json)>> {
    match value {
        Json::Object(_) | Json::Null => Ok(value.as_object().into_iter().flat_map(Map::iter)),
        _ => Err(Error::new("the settings must be a mapping of keys to values")),
    }
}

fn boolean(key: &str, value: &Json) -> Result<bool> {
    yaml::boolean(value).ok_or_else(|| Error::new(format!("`{key}` must be true or false")))
}

fn strings(key: &str, value: &Json) -> Result<Vec<String>> {
    let strings: Option<Vec<_>> = yaml::list(value).iter().map(|item| item.as_str().map(str::to_owned)).collect();
    strings.ok_or_else(|| Error::new(format!("`{key}` must be a string or a list of strings")))
}

/// A list, whose items may be joined with commas.
fn names(key: &str, value: &Json) -> Result<Vec<String>> {
    Ok(strings(key, value)?.iter().flat_map(|item| item.split(',')).map(|name| name.trim().to_owned()).collect())
}
