//! Reads YAML as dbt does: the last of two equal keys wins, and `<<` merges.

use crate::error::{Error, Result};
use crate::limits;
use crate::source::{BOM, SourceFile};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value as Json};
use std::cell::Cell;
use std::path::Path;

pub fn read(path: &Path) -> Result<Json> {
    let file = SourceFile::read(path, limits::YAML_FILE_BYTES).map_err(|cause| Error::in_file(path, cause))?;
    parse(&file.text).map_err(|cause| Error::in_file(path, cause))
}

pub fn parse(text: &str) -> std::result::Result<Json, String> {
    let reader = serde_yaml::Deserializer::from_str(text.trim_start_matches(BOM));
    Builder(&Cell::new(0)).deserialize(reader).map_err(|error| format!("invalid YAML: {error}"))
}

/// Counts the values built, since aliases can multiply them.
#[derive(Clone, Copy)]
struct Builder<'c>(&'c Cell<usize>);

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Json;

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> std::result::Result<Json, D::Error> {
        self.0.set(self.0.get() + 1);
        if self.0.get() > limits::YAML_VALUES {
            return Err(de::Error::custom(format!("more than the limit of {} values", limits::YAML_VALUES)));
        }
        reader.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident: $kind:ty),*) => {
        $(fn $method<E>(self, value: $kind) -> std::result::Result<Json, E> { Ok(value.into()) })*
    };
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Json;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a value without a tag")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_str<E>(self, value: &str) -> std::result::Result<Json, E> {
        self.0.set(self.0.get() + value.len() / 64);
        Ok(value.into())
    }

    fn visit_u128<E>(self, value: u128) -> std::result::Result<Json, E> {
        Ok(value.to_string().into())
    }

    fn visit_i128<E>(self, value: i128) -> std::result::Result<Json, E> {
        Ok(value.to_string().into())
    }

    fn visit_unit<E>(self) -> std::result::Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_none<E>(self) -> std::result::Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<Json, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> std::result::Result<Json, A::Error> {
        let mut map = Map::new();
        while let Some((key, value)) = entries.next_entry_seed(self, self)? {
            match key {
                Json::String(key) if key == "<<" => {
                    for (key, value) in list(&value).iter().filter_map(Json::as_object).flatten() {
                        map.entry(key).or_insert_with(|| value.clone());
                    }
                }
                Json::String(key) => drop(map.insert(key, value)),
                key => drop(map.insert(key.to_string(), value)),
            }
        }
        Ok(Json::Object(map))
    }
}

/// The items of a list. Any other value is a list of one, and null of none.
pub fn list(value: &Json) -> &[Json] {
    match value {
        Json::Array(items) => items,
        Json::Null => &[],
        one => std::slice::from_ref(one),
    }
}

pub fn strings(value: &Json) -> Vec<&str> {
    list(value).iter().filter_map(Json::as_str).collect()
}

/// A string or a number, as text.
pub fn text(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Null => String::new(),
        other => other.to_string(),
    }
}

/// dbt reads YAML 1.1, where `yes` and `on` are true.
pub fn boolean(value: &Json) -> Option<bool> {
    match value.as_str().map(|text| text.trim().to_lowercase()).as_deref() {
        Some("true" | "yes" | "on") => Some(true),
        Some("false" | "no" | "off") => Some(false),
        _ => value.as_bool(),
    }
}

pub fn is_true(value: &Json) -> bool {
    boolean(value) == Some(true)
}
