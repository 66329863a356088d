//! `env_var()`. Any variable may be a secret, so its value is sealed: it can decide a condition, and prints as a hole.
//!
//! So no SQL, name or config value holds it, and no later stage has anything to hide.

use crate::jinja::Value;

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
