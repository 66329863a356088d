//! A unified diff that `git apply` takes.

use super::repository_path;
use crate::run::Change;
use anstyle::{AnsiColor, Style};
use similar::{ChangeTag, TextDiff};
use std::fmt::Write;

/// Paths are from the repository's root, or from the working directory outside one.
pub fn diff(changes: &[Change], is_coloured: bool) -> String {
    let name = |path: &std::path::Path| repository_path(&crate::source::real_path(path));
    changes.iter().map(|change| diff_of(change, &name(&change.before.path), is_coloured)).collect()
}

/// The diff of one file, under this name.
pub fn diff_of(change: &Change, name: &str, is_coloured: bool) -> String {
    let mut out = String::new();
    let mut line = |style: Style, text: &str| {
        let style = if is_coloured { style } else { Style::new() };
        _ = writeln!(out, "{style}{text}{style:#}");
    };
    let (old_name, new_name) = (quoted(&format!("a/{name}")), quoted(&format!("b/{name}")));
    // git reads a name with a space up to a tab.
    let tab = if name.contains(' ') { "\t" } else { "" };
    line(super::BOLD, &format!("diff --git {old_name} {new_name}"));
    if change.is_new {
        line(super::BOLD, "new file mode 100644");
    }
    line(super::BOLD, &if change.is_new { "--- /dev/null".to_owned() } else { format!("--- {old_name}{tab}") });
    line(super::BOLD, &format!("+++ {new_name}{tab}"));
    let [old, new] = [&change.before.text, &change.after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let lines = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_slices(&old, &new);
    for hunk in lines.unified_diff().iter_hunks() {
        line(AnsiColor::Cyan.on_default(), &hunk.header().to_string());
        for changed in hunk.iter_changes() {
            let (sign, style) = match changed.tag() {
                ChangeTag::Equal => (' ', Style::new()),
                ChangeTag::Delete => ('-', AnsiColor::Red.on_default()),
                ChangeTag::Insert => ('+', AnsiColor::Green.on_default()),
            };
            let text = changed.value();
            line(style, &format!("{sign}{}", text.strip_suffix('\n').unwrap_or(text)));
            if !text.ends_with('\n') {
                line(Style::new(), "\\ No newline at end of file");
            }
        }
    }
    out
}

fn quoted(name: &str) -> String {
    if !name.contains(|c: char| c.is_ascii_control() || matches!(c, '"' | '\\')) {
        return name.to_owned();
    }
    let escape = |c: char| {
        if c.is_ascii_control() || matches!(c, '"' | '\\') { format!("\\{:03o}", c as u8) } else { c.to_string() }
    };
    format!("\"{}\"", name.chars().map(escape).collect::<String>())
}
