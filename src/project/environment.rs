//! `env_var()`. Any variable may be a secret, so its value is sealed: it can decide a condition, and prints as a hole.
//!
//! So no SQL, name or config value holds it, and no later stage has anything to hide.

use super::{Variables, yaml};
use crate::jinja::Value;
use serde_json::Value as Json;

/// The values that are not sealed, in any letter case: dbt's own words, which configs need and which hide nothing.
const PLAIN: [&str; 23] = [
    "",
    "0",
    "1",
    "true",
    "false",
    "none",
    "view",
    "table",
    "ephemeral",
    "incremental",
    "materialized_view",
    "dynamic_table",
    "append",
    "merge",
    "delete+insert",
    "insert_overwrite",
    "microbatch",
    "ignore",
    "fail",
    "append_new_columns",
    "sync_all_columns",
    "warn",
    "error",
];

/// dbt keeps those with this prefix from models too.
pub(super) fn read(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|_| !name.starts_with("DBT_ENV_SECRET"))
}

pub(super) fn sealed(name: &str, default: Option<&Value>) -> Value {
    match (read(name), default) {
        (Some(text), _) if PLAIN.iter().any(|word| word.eq_ignore_ascii_case(&text)) => Value::string(text),
        // The project's own file has this text.
        (Some(text), Some(default)) if default.printed().is_ok_and(|default| default.string == text) => {
            Value::string(text)
        }
        (Some(_), Some(_)) => Value::unknown(&format!("env:{name}:default"), true),
        (None, Some(default)) if !name.starts_with("DBT_ENV_SECRET") => default.clone(),
        _ => Value::unknown(&format!("env:{name}"), true),
    }
}

pub(super) fn unseal(label: &str) -> Option<String> {
    read(label.strip_prefix("env:")?.split(':').next()?)
}

/// Shorter values are equal to a variable's, or hold it, by chance.
const SHORTEST_WHOLE: usize = 8;
const SHORTEST_PART: usize = 16;

/// Puts `env_var()` back where a shell has put a value, as in `--vars "{salt: $SALT}"`.
pub fn with_environment_named(mut variables: Variables) -> Variables {
    let all = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let mut all: Vec<_> = all.filter(|(name, value)| is_name(name) && value.len() >= SHORTEST_WHOLE).collect();
    all.sort_by_key(|(name, value)| (std::cmp::Reverse(value.len()), name.clone()));
    let mut waiting: Vec<&mut Json> = variables.values_mut().collect();
    while let Some(value) = waiting.pop() {
        match value {
            Json::Array(items) => waiting.extend(items),
            Json::Object(entries) => waiting.extend(entries.values_mut()),
            _ => {
                let text = yaml::text(value);
                if !text.contains("{{") && !text.contains("{%") {
                    let named = with_calls(&text, &all);
                    *value = if named == text { value.take() } else { named.into() };
                }
            }
        }
    }
    variables
}

fn with_calls(text: &str, environment: &[(String, String)]) -> String {
    let is_in = |(_, value): &&(String, String)| text == value || value.len() >= SHORTEST_PART && text.contains(value);
    let Some((name, value)) = environment.iter().find(is_in) else { return text.to_owned() };
    let around: Vec<String> = text.split(value).map(|rest| with_calls(rest, environment)).collect();
    around.join(&format!("{{{{ env_var('{name}') }}}}"))
}
