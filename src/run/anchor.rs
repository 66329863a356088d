//! Where in a model's file a finding is shown.

use crate::facts::Reading;
use crate::jinja::{named_argument, tags};
use crate::plan::Anchor;
use crate::source::{SourceRange, line_end};

/// The text in the model's file that a finding is about. What a macro writes is found at its call.
pub(super) fn locate(anchor: Anchor, text: &str, reading: &Reading) -> SourceRange {
    let in_sql = |span: crate::sql::Span| {
        let start = reading.evaluation.source_offset(span.start)?;
        let last =
            reading.evaluation.source_offset(span.end.checked_sub(1)?).filter(|last| *last >= start).unwrap_or(start);
        let tag_at = |offset: usize| {
            tags(text).take_while(|tag| tag.range.start <= offset).last().filter(|tag| offset < tag.range.end)
        };
        let end = tag_at(last).map_or(text.ceil_char_boundary(last + 1), |tag| tag.range.end);
        Some(SourceRange::new(tag_at(start).map_or(text.floor_char_boundary(start), |tag| tag.range.start), end))
    };
    let query = || {
        let first = in_sql(reading.statement.tokens_in(reading.statement.query.body.span()).first()?.span)?;
        Some(SourceRange::new(first.start, first.end.min(line_end(text, first.start))))
    };
    let found = match anchor {
        Anchor::Source(range) => Some(range),
        Anchor::Sql(span) => in_sql(span),
        Anchor::Config(key) => named_argument(text, "config", |name| name.contains(key))
            .map(|found| SourceRange::new(found.name.start, found.value.end)),
    };
    found.or_else(query).unwrap_or_default()
}
