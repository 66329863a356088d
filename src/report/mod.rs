//! Renders a run's results. Each renderer gives text with ANSI styles, which the output stream drops where they do not belong.

mod check_summary;
mod commit_message;
mod concise;
mod cost;
mod diagnostic;
mod diff;
mod explain;
mod github;
mod gitlab;
mod json;
mod markdown;
pub mod markdown_text;
mod rdjson;
mod sarif;
mod summary;
mod text;

pub use check_summary::{check_summary, verdicts};
pub use commit_message::{change_for, commit_message};
pub use concise::{concise, concise_from_top, one_line, statistics};
pub use cost::{UNSAFE, assumptions, capitalised, rereads};
pub use diagnostic::{Diagnostic, by_model, diagnostics, fingerprint, leaves_duplicates, repository_path};
pub use diff::{diff, diff_of};
pub use explain::{explain_model, explain_rule};
pub use github::github;
pub use gitlab::gitlab;
pub use json::{json, json_of_rules};
pub use markdown::{Markdown, selector_word, shell_word};
pub use rdjson::rdjson;
pub use sarif::sarif;
pub use summary::{achievements, fix_summary};
pub use text::{Detail, text};

use crate::plan::Severity;
use anstyle::{AnsiColor, Style};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// `1 model`, `2 models`
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn style_of(severity: Severity) -> Style {
    match severity {
        Severity::Error => BAD,
        Severity::Warning => WARNING,
        Severity::Note => AnsiColor::Cyan.on_default().bold(),
    }
}

/// `a, b, c and 4 more`
pub fn some_of<T: AsRef<str>>(names: &[T], most: usize) -> String {
    let named = names.iter().take(most).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > most { format!("{named} and {} more", names.len() - most) } else { named }
}

/// A table whose cells may have styles.
pub fn columns(headings: &[impl std::fmt::Display], rows: Vec<Vec<String>>) -> String {
    let headings: Vec<String> = headings.iter().map(|text| format!("{BOLD}{text}{BOLD:#}")).collect();
    let rows: Vec<Vec<String>> = [headings].into_iter().chain(rows).collect();
    let width = |cell: &String| anstream::adapter::strip_str(cell).to_string().chars().count();
    let widths: Vec<usize> =
        (0..rows[0].len()).map(|place| rows.iter().map(|row| width(&row[place])).max().unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).map(|(cell, widest)| format!("{cell}{}", " ".repeat(widest - width(cell) + 2)));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}
