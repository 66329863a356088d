//! Writes a filter into the model, in place of the call of a macro that cannot be edited for it.

use super::buffer::apply_within;
use super::locate::{EVALUATED, SourceMap, one_line};
use super::{Edit, Splices};
use crate::facts::{Filter, Reading};
use crate::jinja::{FileId, HOLE_START, Mark, TagKind, hole};
use crate::source::SourceRange;
use crate::sql::{Span, Token, TokenKind};

/// A macro that writes more tokens than this beside the filter does more than filter.
const MOST_OTHER_TOKENS: usize = 6;

/// `edits` are of the evaluated SQL.
pub fn at_call(map: &SourceMap, filter: &Filter, edits: Splices) -> Option<Splices> {
    let (reading, full) = (&map.job.readings.incremental, &map.job.readings.full);
    let call =
        reading.evaluation.sql.marks.iter().find(|mark| mark.frame == 0 && output(mark).contains(filter.span))?;
    let tag = map.outline.tag_at(call.source().start).filter(|tag| tag.kind == TagKind::Print && !call.literal)?;
    let tokens = reading.statement.tokens_in(output(call));
    let written = tokens.first()?.span.to(tokens.last()?.span);
    if tokens.len() > reading.statement.tokens_in(filter.span).len() + MOST_OTHER_TOKENS
        || !is_settled(map, call, tokens)
    {
        return None;
    }
    let edits: Vec<Edit> =
        edits.into_iter().map(|(file, edit)| (file == EVALUATED).then_some(edit)).collect::<Option<_>>()?;
    let range = SourceRange::new(written.start as usize, written.end as usize);
    let text = one_line(&apply_within(reading.sql(), range, &edits).ok()?)?.replace(&hole("this:"), "{{ this }}");
    if text.contains(HOLE_START) || range.of(reading.sql()).contains('{') {
        return None;
    }
    let is_call = |mark: &&Mark| mark.frame == 0 && mark.source() == call.source();
    let text = match full.evaluation.sql.marks.iter().find(is_call) {
        None if is_incremental_only(map, full, tag.range.start) => text,
        Some(mark) if !full.statement.tokens_in(output(mark)).is_empty() => {
            format!("{{% if is_incremental() %}} {text} {{% else %}} {} {{% endif %}}", tag.range.of(map.source))
        }
        _ => format!("{{% if is_incremental() %}} {text} {{% endif %}}"),
    };
    Some(vec![(FileId::OUTERMOST, Edit::replace(tag.range, text))])
}

fn output(mark: &Mark) -> Span {
    Span { start: mark.output.start, end: mark.output.end }
}

fn is_incremental_only(map: &SourceMap, full: &Reading, at: usize) -> bool {
    let mut own = full.evaluation.sql.marks.iter().filter(|mark| mark.frame == 0);
    map.outline.branch_at(at).is_some_and(|branch| !own.any(|mark| branch.contains(mark.source())))
}

/// Whether the call writes these tokens in every incremental run: no setting and no stand-in has a part in them.
fn is_settled(map: &SourceMap, call: &Mark, tokens: &[Token]) -> bool {
    let (reading, macros) = (&map.job.readings.incremental, &map.job.context.subject.model.project.macros);
    let inner: Vec<&Mark> = reading
        .evaluation
        .sql
        .marks
        .iter()
        .filter(|mark| mark.frame != 0 && output(call).contains(output(mark)))
        .collect();
    let is_copied = |token: &Token| {
        matches!(token.kind, TokenKind::Word | TokenKind::QuotedName | TokenKind::Dot | TokenKind::Hole)
            || inner.iter().any(|mark| mark.literal && mark.output.contains(&token.span.start))
    };
    let mut sites = map.job.readings.both().into_iter().flat_map(|reading| &reading.evaluation.sites);
    !call.adjustable
        && inner.iter().all(|mark| !mark.adjustable && macros.file(mark.file).is_none_or(|file| file.owner.is_ok()))
        && !sites.any(|site| site.file != FileId::OUTERMOST || call.source().contains(SourceRange::empty(site.offset)))
        && tokens.iter().all(is_copied)
}
