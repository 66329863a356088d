//! Evaluated text as it may be shown, with each hole as the Jinja that it stands for.

use super::{HOLE_END, HOLE_START, Text};
use std::ops::Range;

impl Text {
    /// These bytes, for a message or an edit. They hold no part of an environment variable's value, since the evaluator
    /// prints a hole for it. A hole that cannot be spelt exactly has `...` in it, so an edit with one does not parse.
    pub fn quote(&self, span: impl Into<Range<u32>>) -> String {
        let span = span.into();
        readable(self.string.get(span.start as usize..span.end as usize).unwrap_or_default())
    }
}

/// The same for a name or a config value.
pub fn readable(text: &str) -> String {
    let mut pieces = text.split(HOLE_START);
    let first = pieces.next().unwrap_or_default().replace(HOLE_END, "");
    pieces.fold(first, |shown, piece| {
        let (label, rest) = piece.split_once(HOLE_END).unwrap_or((piece, ""));
        format!("{shown}{{{{ {} }}}}{rest}", spell(label))
    })
}

fn spell(label: &str) -> String {
    let exact = label.trim_start_matches('~');
    let filters = if exact.len() < label.len() { " | ..." } else { "" };
    match exact.split_once(':') {
        Some(("this", _)) => "this".to_owned(),
        Some(("ref", name)) => format!("ref('{name}')"),
        Some(("source", name)) => format!("source('{}')", name.replacen('.', "', '", 1)),
        Some(("var", name)) => format!("var('{name}'){filters}"),
        Some(("env", name)) => match name.split_once(':') {
            Some((name, _)) => format!("env_var('{name}', ...){filters}"),
            None => format!("env_var('{name}'){filters}"),
        },
        Some(("macro", name)) => format!("{name}(...)"),
        Some(("query", _)) => "run_query(...)".to_owned(),
        other => other.map_or(exact, |(_, name)| name).to_owned(),
    }
}

/// On one line, and cut short if it is long.
pub fn shorten(text: &str) -> String {
    const LONGEST: usize = 60;
    let line = readable(text).split_whitespace().take(LONGEST).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST) {
        Some((cut, _)) => format!("{}...", &line[..cut]),
        None => line,
    }
}
