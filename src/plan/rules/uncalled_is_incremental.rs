//! `{% if is_incremental %}` tests the macro itself, which is always true.

use crate::jinja::{TagKind, tags};
use crate::plan::{Anchor, Finding, Rule};
use crate::source::SourceRange;

const NAME: &str = "is_incremental";

/// The finding, and each place in the model's file that lacks the parentheses.
pub fn uncalled_is_incremental(source: &str) -> Option<(Finding, Vec<SourceRange>)> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut places = Vec::new();
    for tag in tags(source).filter(|tag| tag.kind == TagKind::Statement) {
        let text = tag.range.of(source);
        if tag.keyword(source) == "set"
            && tag.inside(source)["set".len()..]
                .trim_start()
                .strip_prefix(NAME)
                .is_some_and(|rest| !rest.starts_with(is_word))
        {
            return None;
        }
        for (at, _) in text.match_indices(NAME).filter(|_| matches!(tag.keyword(source), "if" | "elif")) {
            let (before, after) = (&text[..at], &text[at + NAME.len()..]);
            let is_in_string = before.matches(['\'', '"']).count() % 2 == 1;
            if !before.ends_with(is_word)
                && !after.starts_with(is_word)
                && !after.trim_start().starts_with(['(', '='])
                && !after.starts_with(" is ")
                && !is_in_string
            {
                places.push(SourceRange::new(tag.range.start + at, tag.range.start + at + NAME.len()));
            }
        }
    }
    let message = "`is_incremental` is not called, so it is always true: a first run fails, and a full refresh keeps only new rows";
    Some((
        Finding::new(
            Rule::UncalledIsIncremental,
            Anchor::Source(*places.first()?),
            message,
            "write `is_incremental()`",
        ),
        places,
    ))
}

/// The finding where a macro has the fault. It is the macro's to mend, since all its callers change with it.
pub fn uncalled_in_macro() -> Finding {
    let message = "a macro that it calls tests `is_incremental` without calling it, so it is always true: a first run fails, and a full refresh keeps only new rows";
    Finding::new(
        Rule::UncalledIsIncremental,
        Anchor::Config("materialized"),
        message,
        "write `is_incremental()` in the macro",
    )
    .by_hand("the test is in a macro, and all its callers change with it")
}
