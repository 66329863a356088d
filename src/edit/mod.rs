//! Splices a plan's rewrites into the source, and checks the result.
//!
//! Nothing is reprinted. A position in evaluated SQL is mapped to the literal text or the `{{ }}` that wrote it, and new
//! text goes in there, in the file's own style. The lines that this touches are then broken to fit. [`check`] evaluates
//! and analyses the edited model from scratch.

mod atoms;
mod bounds;
mod buffer;
mod check;
mod columns;
mod config;
mod ending;
mod filters;
mod hash;
mod in_place;
mod inline;
mod layout;
mod locate;
mod outcomes;
mod outer;
mod outer_guard;
mod places;
mod reach;
mod shape;
mod sources;
mod style;
mod tail;
mod ties;
mod wrap;
mod writer;
mod yaml;

pub use buffer::{Conflict, Edit, apply, sorted};
pub use check::{Before, check};

use crate::facts::Readings;
use crate::jinja::FileId;
use crate::plan::{Cause, Context, Hold, Part, Rewrites};
use crate::project::Warehouse;
use crate::source::SourceFile;
use locate::SourceMap;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The edits of one plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edits {
    pub model: Vec<Edit>,
    pub macros: Vec<(FileId, Edit)>,
    pub others: Vec<FileEdits>,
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

/// Edits of the model's file and of macros, before their lines are fitted.
type Splices = Vec<(FileId, Edit)>;

/// What a plan may write into the project's macros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MacroEdits {
    None,
    /// Guards against an empty table, which suit a caller whatever its key is.
    Floors,
    All,
}

/// One model's plan, with all that it was made from.
#[derive(Clone, Copy)]
pub struct Job<'j> {
    pub context: Context<'j>,
    pub readings: &'j Readings,
    pub rewrites: &'j Rewrites,
    pub macro_edits: MacroEdits,
    /// An edit is made in spite of a doubt.
    pub allow_unsafe: bool,
}

impl<'j> Job<'j> {
    /// The one that the readings are for.
    fn warehouse(self) -> &'j Warehouse {
        self.context.subject.model.warehouse
    }

    /// The surrogate key, if the output does not have it yet.
    fn new_column(self) -> Option<&'j str> {
        self.rewrites
            .surrogate
            .as_ref()
            .filter(|surrogate| !surrogate.exists)
            .map(|surrogate| surrogate.column.as_str())
    }
}

const ONE_TEXT: &str = "one piece of Jinja writes filters that need different edits";

fn unplaced(reason: impl ToString) -> Hold {
    Hold::sure(Cause::Placement, reason)
}

pub fn edits(job: Job) -> Result<Edits, Refusal> {
    let (map, rewrites) = (SourceMap::new(job), job.rewrites);
    let (mut splices, mut edits) = (Splices::new(), Edits::default());
    if let Some(widen) = &rewrites.widen {
        splices.extend(filters::widen(&map, widen).map_err(|hold| (Part::Widen, hold))?);
    }
    if let Some(reach) = &rewrites.reach {
        splices.extend(reach::reach_back(&map, reach).map_err(|hold| (Part::Reach, hold))?);
    }
    if let Some(guard) = rewrites.guard {
        splices.extend(filters::guard_empty_table(&map, guard).map_err(|hold| (Part::Guard, hold))?);
    }
    let mut by_file = BTreeMap::<FileId, Vec<Edit>>::new();
    splices.into_iter().for_each(|(file, edit)| by_file.entry(file).or_default().push(edit));
    let mut model = by_file.remove(&FileId::OUTERMOST).unwrap_or_default();
    if let Some(surrogate) = &rewrites.surrogate {
        let rekeyed = config::rekey(&map, surrogate).map_err(|hold| (Part::Surrogate, hold))?;
        model.extend(rekeyed.model);
        edits.others = rekeyed.others;
    }
    model.extend(rewrites.rekey.iter().flat_map(|rekey| config::replace_key(&map, rekey)));
    let model = ending::finish_query(&map, model)?;

    let blamed = rewrites.parts().into_iter().find(|part| *part != Part::Surrogate).unwrap_or(Part::Surrogate);
    let fitted = |file, edits| {
        layout::fitted(map.text_of(file), edits, &map.writer_of(file).style, job.warehouse().lexicon)
            .map_err(|Conflict| (blamed, unplaced(ONE_TEXT)))
    };
    edits.model = fitted(FileId::OUTERMOST, model)?;
    for (file, unfitted) in by_file {
        edits.macros.extend(fitted(file, unfitted)?.into_iter().map(|edit| (file, edit)));
    }
    Ok(edits)
}
