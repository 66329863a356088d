//! Writes a setting into a model's own `config()`, where a reviewer sees it beside the fix.

use crate::edit::Edit;
use crate::jinja::{Argument, named_argument};
use crate::source::{BOM, line_start};
use regex::Regex;
use std::sync::LazyLock;

/// `value` is a Jinja literal.
pub fn record(text: &str, key: &str, value: &str) -> Edit {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let entry = format!("'{key}': {value}");
    let is_keyword = |argument: &Argument| !argument.name.of(text).starts_with(['\'', '"']);
    let in_place = match named_argument(text, "config", |name| name == "meta") {
        Some(meta) => into_meta(text, meta, key, &entry),
        None => named_argument(text, "config", |_| true).filter(is_keyword).map(|last| {
            let indent = &text[line_start(text, last.name.start)..last.name.start];
            let equals = &text[last.name.end..last.value.start];
            let gap = match indent.trim() {
                "" => format!(",{newline}{indent}"),
                "," => format!("{newline}{indent}"),
                _ => ", ".to_owned(),
            };
            Edit::insert(last.value.end, format!("{gap}meta{equals}{{'dbt_idem': {{{entry}}}}}"))
        }),
    };
    // dbt merges the `meta` of several calls.
    in_place.unwrap_or_else(|| {
        let start = if text.starts_with(BOM) { BOM.len_utf8() } else { 0 };
        Edit::insert(start, format!("{{{{ config(meta={{'dbt_idem': {{{entry}}}}}) }}}}{newline}"))
    })
}

/// Nothing unless the argument is a dict that is written out, and lacks the key.
fn into_meta(text: &str, meta: Argument, key: &str, entry: &str) -> Option<Edit> {
    static OURS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"['"]dbt[_-]idem['"]\s*:\s*(\{)?"#).expect("valid"));
    let written = Some(meta.value.of(text)).filter(|written| written.starts_with('{') && !written.contains(key))?;
    let (inside, new) = match OURS.captures(written) {
        Some(ours) => (ours.get(1)?.end(), entry.to_owned()),
        None => (1, format!("'dbt_idem': {{{entry}}}")),
    };
    let comma = if written[inside..].trim_start().starts_with('}') { "" } else { ", " };
    Some(Edit::insert(meta.value.start + inside, new + comma))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_setting_goes_into_whatever_the_model_has() {
        const META: &str = "{'dbt_idem': {'k': true}}";
        for (text, new) in [
            ("{{ config(a=1$) }}", format!(", meta={META}")),
            ("{{ config(\r\n\ta = [1]$,\r\n) }}", format!(",\r\n\tmeta = {META}")),
            ("{{ config(\n  a=1\n  , b=2$\n) }}", format!("\n  , meta={META}")),
            ("{{ config(meta={$'owner': 'x'}) }}", "'dbt_idem': {'k': true}, ".to_owned()),
            ("{{ config(meta={\"dbt-idem\": {$}}) }}", "'k': true".to_owned()),
            ("${{ config(meta=shared()) }}", format!("{{{{ config(meta={META}) }}}}\n")),
            ("${{ config({'a': 1}) }}", format!("{{{{ config(meta={META}) }}}}\n")),
            ("\u{feff}$select 1", format!("{{{{ config(meta={META}) }}}}\n")),
        ] {
            let before = text.replace('$', "");
            assert_eq!(crate::edit::apply(&before, &[record(&before, "k", "true")]), Ok(text.replace('$', &new)));
        }
    }
}
