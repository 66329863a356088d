//! Finds where text can go in the model's own file, so that it is next to some SQL in both modes.

use super::Edit;
use super::locate::{SourceMap, edge, first_word};
use crate::facts::{ByMode, Reading};
use crate::source::{BOM, SourceRange, line_end};
use crate::sql::Span;

#[derive(Clone, Copy)]
pub struct Places<'j>(pub &'j SourceMap<'j>);

impl<'j> Places<'j> {
    /// Where the model's top level writes the start or the end of a span, and whether it writes no token beyond that there.
    fn top_level(self, reading: &Reading, token: Span, is_start: bool) -> Option<(usize, bool)> {
        let offset = if is_start { token.start } else { token.end - 1 };
        let mark =
            reading.evaluation.sql.marks.iter().rfind(|mark| mark.frame == 0 && mark.output.contains(&offset))?;
        let range = edge(&self.0.outline, mark, if is_start { token.start } else { token.end })?;
        Some(match is_start {
            true => (
                range.start,
                mark.literal
                    || reading.statement.token_before(token).is_none_or(|before| before.span.end <= mark.output.start),
            ),
            false => (
                range.end,
                mark.literal
                    || reading.statement.token_after(token).is_none_or(|after| after.span.start >= mark.output.end),
            ),
        })
    }

    fn each_mode(self, spans: &ByMode<Span>) -> [(&'j Reading, Span); 2] {
        [(&self.0.job.readings.full, spans.full), (&self.0.job.readings.incremental, spans.incremental)]
    }

    /// A place in the model's file that comes right before these spans in both modes, outside as many blocks as can be.
    pub fn before(self, spans: &ByMode<Span>) -> Option<usize> {
        let (mut place, mut least) = (usize::MAX, if self.0.source.starts_with(BOM) { BOM.len_utf8() } else { 0 });
        for (reading, span) in self.each_mode(spans) {
            place = place.min(self.top_level(reading, span, true).filter(|(_, is_exact)| *is_exact)?.0);
            if let Some(before) = reading.statement.token_before(span) {
                least = least.max(self.top_level(reading, before.span, false)?.0);
            }
        }
        for block in self.0.outline.blocks.iter().filter(|block| block.range.start >= least) {
            place = if block.range.surrounds(place) { block.range.start } else { place };
        }
        (least <= place).then_some(place)
    }

    /// The same, right after them. It is also after blocks that continue the clause in some other run.
    pub fn after(self, spans: &ByMode<Span>) -> Option<usize> {
        let (mut place, mut most) = (0, self.0.source.len());
        for (reading, span) in self.each_mode(spans) {
            place = place.max(self.top_level(reading, span, false).filter(|(_, is_exact)| *is_exact)?.0);
            if let Some(after) = reading.statement.token_after(span) {
                most = most.min(self.top_level(reading, after.span, true)?.0);
            }
        }
        let mut blocks: Vec<_> = self.0.outline.blocks.iter().filter(|block| block.range.end <= most).collect();
        blocks.sort_by_key(|block| block.range.end);
        for block in blocks {
            let word = block.branches.first().map_or("", |branch| first_word(branch.of(self.0.source))).to_lowercase();
            let goes_on = !["order", "limit", "fetch", "settings", ";", ""].contains(&word.as_str())
                && self.0.source.get(place..block.range.start).is_some_and(|gap| first_word(gap).is_empty());
            place = if block.range.surrounds(place) || goes_on { block.range.end } else { place };
        }
        (place <= most).then_some(place)
    }

    /// The end of the line, if only a comment follows `place` on it.
    pub fn past_comment(self, place: usize) -> usize {
        let end = line_end(self.0.source, place);
        let rest = self.0.source[place..end].trim();
        let is_comment = rest.starts_with("--")
            && !rest.contains("{%")
            && !rest.contains("{#")
            && rest.matches("{{").count() == rest.matches("}}").count()
            || rest.starts_with("{#") && rest.find("#}") == Some(rest.len() - 2) && !rest.ends_with("-#}");
        if is_comment { end } else { place }
    }

    /// Inserts text that starts with whitespace, past a comment. A tag just before must not trim that away.
    pub fn insert_after(self, place: usize, text: String) -> Vec<Edit> {
        let place = self.past_comment(place);
        let tag = self.0.outline.tag_at(place.saturating_sub(1));
        let trims = tag.is_some_and(|tag| tag.range.end == place && self.0.source[..place - 2].ends_with('-'));
        let untrim = trims.then(|| Edit::replace(SourceRange::new(place - 3, place - 2), ""));
        untrim.into_iter().chain([Edit::insert(place, text)]).collect()
    }
}
