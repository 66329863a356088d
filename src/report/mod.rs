//! Renders a run's results. Each renderer gives text with ANSI styles, which the output stream drops where they do not belong.

mod commit_message;
mod concise;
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

pub use commit_message::{change_for, commit_message};
pub use concise::{concise, concise_from_top, one_line, statistics};
pub use diagnostic::{Diagnostic, by_model, diagnostics, fingerprint, leaves_duplicates, repository_path};
pub use diff::{diff, diff_of};
pub use explain::{explain_model, explain_rule};
pub use github::github;
pub use gitlab::gitlab;
pub use json::json;
pub use markdown::{Markdown, selector_word, shell_word};
pub use rdjson::rdjson;
pub use sarif::sarif;
pub use summary::{check_summary, fix_summary};
pub use text::text;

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
