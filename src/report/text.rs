//! Diagnostics in a compiler's style, the worst first. A cause that several models share is given once.

use super::{BOLD, DIM, Diagnostic, concise, count, one_line, some_of};
use crate::plan::{Grade, Severity};
use crate::run::{NOT_ANALYSED, Origin, UNDECIDED};
use crate::source::{SourceFile, SourceRange, line_and_column, line_end, line_start, shown};
use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// So many causes of one rule are shown with their source. The rest get a line each.
const IN_FULL: usize = 10;
/// So many lines of a long call are enough to find it.
const SOURCE_LINES: usize = 4;
/// So many reasons of undecided models are given without `--notes`.
const UNDECIDED_SHOWN: usize = 5;
const NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Notes are only counted.
    Brief,
    Notes,
    /// Every diagnostic of every model, in full.
    All,
}

/// Diagnostics with one cause.
type Cause<'d, 'r> = Vec<&'d Diagnostic<'r>>;

pub fn text(found: &[Diagnostic], detail: Detail) -> String {
    let is_shown = |found: &&Diagnostic| detail > Detail::Brief || found.severity != Severity::Note || found.is_open();
    let (comments, others): (Vec<Diagnostic>, Vec<_>) =
        found.iter().filter(is_shown).partition(|found| found.is_comment());
    let mut causes = causes(&others, detail);
    causes.sort_by_key(|cause| (cause[0].rank(), Reverse(cause.len())));
    let (mut seen, mut left_out) = (FxHashMap::<_, usize>::default(), 0);
    let mut parts = Vec::new();
    for cause in &causes {
        let before = seen.entry((cause[0].code, cause[0].severity.name())).and_modify(|n| *n += 1).or_default();
        match (detail, cause[0].code) {
            (Detail::Brief, UNDECIDED) if *before >= UNDECIDED_SHOWN => left_out += cause.len(),
            _ => parts.push((cause, detail == Detail::All || *before < IN_FULL)),
        }
    }
    // Within a severity, those in full come before the single lines.
    parts.sort_by_key(|(cause, is_full)| (cause[0].rank(), !is_full));
    let render = |(place, (cause, is_full)): (usize, &(&Cause, bool))| match is_full {
        true => Renderer::styled().render(&[in_full(cause)]) + "\n\n",
        false => line(cause) + if parts.get(place + 1).is_none_or(|(_, is_full)| *is_full) { "\n" } else { "" },
    };
    let mut out: String = parts.par_iter().enumerate().map(render).collect();
    out.extend(
        (left_out > 0).then(|| format!("And {}; --notes lists them.\n\n", count(left_out, "more undecided model"))),
    );
    out + &concise(&comments)
}

fn causes<'d, 'r>(found: &'d [Diagnostic<'r>], detail: Detail) -> Vec<Cause<'d, 'r>> {
    let (mut causes, mut places) = (Vec::<Cause>::new(), FxHashMap::default());
    for one in found {
        let hold = one.finding.and_then(|finding| finding.hold.as_ref()).map(|hold| hold.cause as usize);
        // Two projects may each have a macro of one name.
        let shared = match one.origin() {
            Some(Origin::Macro { source, name, .. }) => Some((Some(&source.path), name.as_str())),
            Some(Origin::MissingPackage(name)) => Some((None, name.as_str())),
            None => one.is_open().then_some((None, one.message)),
        };
        let key = shared
            .filter(|_| detail < Detail::All)
            .map(|at| (at, one.code, one.severity.name(), one.grade().name(), hold));
        match key.map(|key| *places.entry(key).or_insert(causes.len())) {
            Some(place) if place < causes.len() => causes[place].push(one),
            _ => causes.push(vec![one]),
        }
    }
    causes
}

fn snippet(file: &SourceFile, range: SourceRange) -> Snippet<'_, Annotation<'_>> {
    let text = &file.text;
    let (start, end) = (text.floor_char_boundary(range.start), text.floor_char_boundary(range.end));
    let end = if text[start..end].lines().count() > SOURCE_LINES { line_end(text, start) } else { end };
    let (from, to) = (line_start(text, start), line_end(text, end));
    Snippet::source(&text[from..to])
        .line_start(line_and_column(text, from).0)
        .path(one_line(&shown(&file.path)))
        .annotation(AnnotationKind::Primary.span(start - from..end - from))
}

/// Where a cause is shown: at its macro if several models have it.
fn place<'r>(cause: &Cause<'_, 'r>) -> (&'r SourceFile, SourceRange) {
    match cause[0].origin() {
        Some(Origin::Macro { source, range, .. }) if cause.len() > 1 => (source, *range),
        _ => (&cause[0].model.source, cause[0].range),
    }
}

fn sharers(cause: &Cause) -> Option<String> {
    let names: Vec<&str> = cause.iter().map(|found| found.model.name.as_str()).collect();
    let through = match cause[0].origin() {
        Some(Origin::Macro { name, .. }) => format!(", through `{name}`"),
        Some(Origin::MissingPackage(name)) => format!(", through the package `{name}`, which is not installed"),
        None => String::new(),
    };
    (cause.len() > 1).then(|| format!("in {}{through}: {}", count(cause.len(), "model"), some_of(&names, NAMED)))
}

fn in_full<'r>(cause: &Cause<'_, 'r>) -> Group<'r> {
    let (first, (file, range)) = (cause[0], place(cause));
    let title = match (first.code, first.severity) {
        (NOT_ANALYSED, _) => Level::ERROR.with_name("not analysed").primary_title(first.message),
        (UNDECIDED, _) => Level::NOTE.with_name(UNDECIDED).primary_title(first.message),
        (code, Severity::Error) => Level::ERROR.primary_title(first.message).id(code),
        (code, Severity::Warning) => Level::WARNING.primary_title(first.message).id(code),
        (code, Severity::Note) => Level::NOTE.primary_title(first.message).id(code),
    };
    let differs = cause.iter().any(|other| other.message != first.message);
    let example = if differs { format!("; the text here is that of {}", first.model.name) } else { String::new() };
    let shared = sharers(cause).map(|sharers| ("shared", sharers + &example));
    let notes = shared.into_iter().chain(first.notes().into_iter().filter(|_| first.code != NOT_ANALYSED));
    title.element(snippet(file, range)).elements(notes.map(|(label, note)| Level::NOTE.with_name(label).message(note)))
}

fn line(cause: &Cause) -> String {
    let (first, (file, range)) = (cause[0], place(cause));
    let (line, column) = line_and_column(&file.text, range.start);
    let label = match first.is_open() {
        true => first.code.to_owned(),
        false => format!("{}[{}]", first.severity.name(), first.code),
    };
    let fix = (first.grade() != Grade::None).then(|| format!("{} fix", first.grade().name()));
    let marks = (cause.len() > 1).then(|| count(cause.len(), "model")).into_iter().chain(fix);
    let marks: String = marks.map(|mark| format!(" [{mark}]")).collect();
    let (style, path, message) =
        (super::style_of(first.severity), one_line(&shown(&file.path)), one_line(first.message));
    format!("{style}{label}{style:#} {BOLD}{path}:{line}:{column}{BOLD:#}: {message}{DIM}{marks}{DIM:#}\n")
}
