//! Splices a plan's rewrites into the source, and checks the result.
//!
//! Nothing is reprinted. A position in evaluated SQL is mapped to the literal text or the `{{ }}` that wrote it, and new
//! text goes in there, in the file's own style. [`check`] then evaluates and analyses the edited model from scratch.

mod bounds;
mod buffer;
mod check;
mod config;
mod ending;
mod filters;
mod locate;
mod outcomes;
mod outer_guard;
mod shape;
mod sources;
mod style;
mod ties;
mod wrap;
mod writer;
mod yaml;

pub use buffer::{Conflict, Edit, apply, sorted};
pub use check::{Before, check};

use crate::analysis::Readings;
use crate::jinja::{FileId, Outline};
use crate::plan::{Cause, Context, Hold, Part, Rewrites};
use crate::source::SourceFile;
use std::collections::BTreeSet;
use std::sync::Arc;
use writer::Writer;

/// The edits of one plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edits {
    pub model: Vec<Edit>,
    pub macros: Vec<(FileId, Edit)>,
    pub others: Vec<FileEdits>,
}

impl Edits {
    fn insertions(&self) -> BTreeSet<(FileId, Edit)> {
        let all = self.model.iter().map(|edit| (FileId::OUTERMOST, edit.clone())).chain(self.macros.iter().cloned());
        all.filter(|(_, edit)| edit.range.start == edit.range.end).collect()
    }
}

#[derive(Clone, Debug)]
pub struct FileEdits {
    /// Empty if it is new.
    pub file: Arc<SourceFile>,
    pub is_new: bool,
    pub edits: Vec<Edit>,
}

impl PartialEq for FileEdits {
    fn eq(&self, other: &Self) -> bool {
        self.file.path == other.file.path && self.edits == other.edits
    }
}

/// A rewrite that cannot be made, and why.
pub type Refusal = (Part, Hold);

/// One model's plan, with all that it was made from.
#[derive(Clone, Copy)]
pub struct Job<'j> {
    pub context: Context<'j>,
    pub readings: &'j Readings,
    pub rewrites: &'j Rewrites,
    pub may_edit_macros: bool,
    /// An edit is made in spite of a doubt.
    pub allow_unsafe: bool,
}

struct Editor<'j> {
    job: Job<'j>,
    source: &'j str,
    outline: Outline,
    writer: Writer<'j>,
    edits: Edits,
}

impl Editor<'_> {
    /// A failure leaves the edits as they were.
    fn attempt<E>(&mut self, work: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<(), E> {
        let before = self.edits.clone();
        work(self).inspect_err(|_| self.edits = before)
    }
}

fn unplaced(reason: impl ToString) -> Hold {
    Hold::sure(Cause::Placement, reason)
}

pub fn edits(job: Job) -> Result<Edits, Refusal> {
    let source = job.context.source;
    let writer =
        Writer { style: style::Style::of(source, &job.readings.incremental), warehouses: job.context.warehouses };
    let mut editor = Editor { job, source, outline: Outline::of(source), writer, edits: Edits::default() };
    let rewrites = job.rewrites;
    if let Some(widen) = &rewrites.widen {
        editor.widen(widen).map_err(|hold| (Part::Widen, hold))?;
    }
    if let Some(guard) = rewrites.guard {
        editor.guard_empty_table(guard).map_err(|hold| (Part::Guard, hold))?;
    }
    if let Some(surrogate) = &rewrites.surrogate {
        editor.rekey(surrogate).map_err(|hold| (Part::Surrogate, hold))?;
    }
    editor.finish_query()?;
    let blamed = rewrites.parts().into_iter().find(|part| *part != Part::Surrogate).unwrap_or(Part::Surrogate);
    editor.edits.model = buffer::sorted(editor.edits.model)
        .map_err(|Conflict| (blamed, unplaced("one piece of Jinja writes filters that need different edits")))?;
    editor.edits.macros.sort();
    editor.edits.macros.dedup();
    Ok(editor.edits)
}
