//! Maps evaluated SQL to the source that wrote it.

use super::buffer::apply_within;
use super::style::Style;
use super::writer::Writer;
use super::{Edit, Job, MacroEdits, unplaced};
use crate::facts::{Place, Reading};
use crate::jinja::{FileId, Mark, Outline, Tag, TagKind, Text};
use crate::plan::{Cause, Hold};
use crate::source::{SourceRange, has_word};
use crate::sql::{self, Span, Token};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

/// Stands for the evaluated SQL of an incremental run, where that is edited as a file would be.
pub const EVALUATED: FileId = FileId(u32::MAX - 1);

/// Source text that writes exactly some SQL, and can be wrapped or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Located {
    pub file: FileId,
    pub range: SourceRange,
}

impl Located {
    pub fn contains(self, other: Located) -> bool {
        self.file == other.file && self.range.contains(other.range)
    }
}

pub struct SourceMap<'j> {
    pub job: Job<'j>,
    /// The model's file, its tags, and a writer in its style.
    pub source: &'j str,
    pub outline: Outline,
    pub writer: Rc<Writer>,
    macro_writers: RefCell<FxHashMap<FileId, Rc<Writer>>>,
}

fn writer_for(job: Job, path: &std::path::Path, text: &str) -> Rc<Writer> {
    let width = job.context.subject.model.project.line_width(path);
    let style = Style::of(text, job.context.sql, width, job.warehouse().lexicon);
    Rc::new(Writer { style, warehouses: job.context.warehouses.to_vec() })
}

impl<'j> SourceMap<'j> {
    pub fn new(job: Job<'j>) -> Self {
        let (source, model) = (job.context.source, job.context.subject.model);
        let writer = writer_for(job, &model.project.model(model.id).path, source);
        Self { job, source, outline: Outline::of(source), writer, macro_writers: RefCell::default() }
    }

    /// A macro is edited in its own file's style, so that all its callers make the same edit.
    pub fn writer_of(&self, id: FileId) -> Rc<Writer> {
        let Some(file) = self.job.context.subject.model.project.macros.file(id) else { return self.writer.clone() };
        let new = || writer_for(self.job, &file.source.path, &file.source.text);
        self.macro_writers.borrow_mut().entry(id).or_insert_with(new).clone()
    }

    pub fn text_of(&self, file: FileId) -> &'j str {
        let own = if file == EVALUATED { self.job.context.sql } else { self.source };
        self.job.context.subject.model.project.macros.file(file).map_or(own, |file| &file.source.text)
    }

    pub fn source_of(&self, located: Located) -> &'j str {
        located.range.of(self.text_of(located.file))
    }

    /// A copy of some source with edits in it.
    pub fn edited(&self, located: Located, edits: &[(FileId, Edit)]) -> Result<String, Hold> {
        let inside = |(file, edit): &(FileId, Edit)| {
            located.contains(Located { file: *file, range: edit.range }).then(|| edit.clone())
        };
        let edits: Vec<Edit> = edits
            .iter()
            .map(inside)
            .collect::<Option<_>>()
            .ok_or_else(|| unplaced("the filter is partly in a macro"))?;
        apply_within(self.text_of(located.file), located.range, &edits)
            .map_err(|_| unplaced("the filter's parts overlap"))
    }

    /// The same, on one line if it has no comment.
    pub fn copy(&self, located: Located, edits: &[(FileId, Edit)]) -> Result<String, Hold> {
        self.edited(located, edits).map(|text| one_line(&text).unwrap_or(text))
    }

    /// Fails for source that was not found, or is in a macro and the job does not allow what is `needed`.
    pub fn permitted(&self, located: Option<Located>, needed: MacroEdits) -> Result<Located, Hold> {
        let located = located
            .ok_or_else(|| unplaced("the filter is built from Jinja strings, or by a macro of another project"))?;
        let file = self.job.context.subject.model.project.macros.file(located.file);
        let Some(file) = file.filter(|_| self.job.macro_edits < needed) else { return Ok(located) };
        let definition = file.definitions.iter().find(|definition| definition.range.contains(located.range));
        Err(Hold::sure(
            Cause::SharedMacro,
            format!("`{}` writes it", definition.map_or("a macro", |definition| &definition.name)),
        ))
    }

    /// The model's file, or a macro file of its own project.
    fn is_editable(&self, file: FileId) -> bool {
        let project = self.job.context.subject.model.project;
        project
            .macros
            .file(file)
            .is_none_or(|file| file.owner == Ok(0) && file.source.path.starts_with(&project.root().root))
    }

    pub fn locate_place(&self, place: Place) -> Option<Located> {
        let reading = &self.job.readings.incremental;
        let Some(query) = place.query else {
            return self.locate_in(&reading.evaluation.sql, &reading.statement.tokens, place.span);
        };
        let text = reading.evaluation.queries.get(query)?;
        self.locate_in(text, &sql::tokenize(&text.string, self.job.warehouse().lexicon).ok()?, place.span)
    }

    /// The outermost source that has both ends of the span, in the model's file if possible.
    pub fn locate_in(&self, text: &Text, tokens: &[Token], span: Span) -> Option<Located> {
        let before = tokens
            .partition_point(|token| token.span.start < span.start)
            .checked_sub(1)
            .map_or(0, |place| tokens[place].span.end);
        let after = tokens
            .get(tokens.partition_point(|token| token.span.start < span.end))
            .map_or(u32::MAX, |token| token.span.start);
        let at = |offset: u32| {
            text.marks.iter().rev().filter(move |mark| mark.output.contains(&offset) && self.is_editable(mark.file))
        };
        let pairs = at(span.start).flat_map(|first| {
            at(span.end - 1)
                .filter(|last| (last.frame, last.file) == (first.frame, first.file))
                .map(move |last| (first, last))
        });
        let found = pairs.filter_map(|(first, last)| {
            let own;
            let outline = if first.file == FileId::OUTERMOST {
                &self.outline
            } else {
                own = Outline::of(self.text_of(first.file));
                &own
            };
            let start =
                edge(outline, first, span.start).filter(|_| first.literal || first.output.start >= before)?.start;
            let end = edge(outline, last, span.end).filter(|_| last.literal || last.output.end <= after)?.end;
            let range = SourceRange::new(start, end);
            (start < end && outline.is_balanced(range)).then_some(Located { file: first.file, range })
        });
        found.min_by_key(|located| located.file != FileId::OUTERMOST)
    }

    /// Whether Jinja could write an AND right before or after a condition, in some other run.
    pub fn may_be_joined(&self, Located { file, range }: Located) -> bool {
        let text = self.text_of(file);
        let outline = Outline::of(text);
        let tags = || outline.tags.iter().filter(|tag| tag.kind != TagKind::Comment);
        let is_blank = |start, end| first_word(SourceRange::new(start, end).of(text)).is_empty();
        let block_of =
            |tag: &Tag| outline.blocks.iter().map(|block| block.range).find(|block| block.contains(tag.range));
        // The tags of the `if` that it stands in write nothing.
        let (mut start, mut end) = (range.start, range.end);
        while let Some(tag) = tags().rfind(|tag| tag.range.end <= start).filter(|tag| is_blank(tag.range.end, start)) {
            match block_of(tag).filter(|_| matches!(tag.keyword(text), "if" | "elif" | "else")) {
                Some(block) => start = block.start,
                None => return true,
            }
        }
        while let Some(tag) = tags().find(|tag| tag.range.start >= end).filter(|tag| is_blank(end, tag.range.start)) {
            let Some(block) = block_of(tag).filter(|_| tag.kind == TagKind::Statement) else { return true };
            match tag.keyword(text) {
                "elif" | "else" | "endif" => end = block.end,
                "if" if !block.of(text).contains("{{") && !has_word(&block.of(text).to_ascii_lowercase(), "and") => {
                    end = block.end
                }
                _ => return true,
            }
        }
        false
    }

    /// Evaluated SQL that is the same in every run, so that it can be written into the file.
    pub fn steady_text(&self, reading: &Reading, span: Span) -> Option<String> {
        let text = span.of(reading.sql());
        (!text.contains([crate::jinja::HOLE_START, '{', '\n']) && !reading.is_adjustable(span)).then(|| text.to_owned())
    }
}

/// For literal text, the place of an output offset in it. For a `{{ }}`, the whole tag.
pub fn edge(outline: &Outline, mark: &Mark, offset: u32) -> Option<SourceRange> {
    match mark.literal {
        true => Some(SourceRange::empty(mark.source().start + (offset - mark.output.start) as usize)),
        false => outline.tag_at(mark.source().start).filter(|tag| tag.kind == TagKind::Print).map(|tag| tag.range),
    }
}

/// The first word of some source, past comments.
pub fn first_word<'t>(text: &'t str) -> &'t str {
    let comment = |rest: &'t str| match rest.get(..2)? {
        "--" | "//" => Some(rest.split_once('\n').unwrap_or_default().1),
        "/*" => Some(rest.split_once("*/")?.1),
        "{#" => Some(rest.split_once("#}")?.1),
        _ => None,
    };
    let rests = std::iter::successors(Some(text.trim_start()), |rest| Some(comment(rest)?.trim_start()));
    rests.last().and_then(|rest| rest.split_whitespace().next()).unwrap_or_default()
}

/// Nothing if it has a comment, which would swallow the rest.
pub fn one_line(text: &str) -> Option<String> {
    let join = |so_far: String, line: &str| {
        let is_tight = so_far.is_empty() || so_far.ends_with('(') || line.starts_with(')');
        format!("{so_far}{}{line}", if is_tight { "" } else { " " })
    };
    let has_comment = ["--", "//", "#"].iter().any(|comment| text.contains(comment));
    (!has_comment).then(|| text.lines().map(str::trim).filter(|line| !line.is_empty()).fold(String::new(), join))
}
