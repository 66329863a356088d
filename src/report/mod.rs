//! Renders a run's results. Each renderer gives text with ANSI styles, which the output stream drops where they do not belong.

mod diff;
mod explain;
mod json;
pub mod markdown_text;
mod summary;
mod text;

pub use diff::{diff, diff_of};
pub use explain::{explain_model, explain_rule};
pub use json::json;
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
