//! A pull request's diff as a forge shows it. Comments can only be put on its lines.

use super::Repository;
use super::changed::is_analysed;
use crate::error::Result;
use crate::run::ChangedFile;
use git2::{DiffFindOptions, DiffOptions, FileMode, Oid, Patch};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::Path;

pub struct ShownDiff {
    /// By their new names.
    pub files: BTreeMap<String, FileDiff>,
    pub changed: Vec<ChangedFile>,
}

#[derive(Default)]
pub struct FileDiff {
    pub old_name: String,
    /// The lines of the new text that are added or changed.
    touched: BTreeSet<usize>,
    /// The lines of the new text that each hunk shows.
    hunks: Vec<RangeInclusive<usize>>,
    /// For each line that is shown and unchanged, its number in the old text.
    pub old_lines: BTreeMap<usize, usize>,
}

impl FileDiff {
    pub fn has_in_one_hunk(&self, first: usize, last: usize) -> bool {
        self.hunks.iter().any(|hunk| hunk.contains(&first) && hunk.contains(&last))
    }

    pub fn touches(&self, first: usize, last: usize) -> bool {
        self.touched.range(first..=last.max(first)).next().is_some()
    }

    fn add_hunks(&mut self, patch: &Patch) -> Result<()> {
        for place in 0..patch.num_hunks() {
            let (hunk, lines) = patch.hunk(place)?;
            let start = hunk.new_start() as usize;
            self.hunks.extend((hunk.new_lines() > 0).then(|| start..=start + hunk.new_lines() as usize - 1));
            for line in 0..lines {
                let line = patch.line_in_hunk(place, line)?;
                self.touched.extend(line.new_lineno().filter(|_| line.origin() == '+').map(|new| new as usize));
                let numbers = line.new_lineno().zip(line.old_lineno());
                self.old_lines.extend(numbers.map(|(new, old)| (new as usize, old as usize)));
            }
        }
        Ok(())
    }
}

impl Repository {
    /// `root` is where the files of `head` are.
    pub fn shown_diff(&self, base: Oid, head: Oid, root: &Path) -> Result<ShownDiff> {
        self.fetch_files(base, |_| false)?;
        self.fetch_differences(base, head)?;
        let (old, new) = (self.git.find_commit(base)?.tree()?, self.git.find_commit(head)?.tree()?);
        let mut options = DiffOptions::new();
        options.context_lines(3).indent_heuristic(true);
        let mut diff = self.git.diff_tree_to_tree(Some(&old), Some(&new), Some(&mut options))?;
        diff.find_similar(Some(DiffFindOptions::new().renames(true)))?;
        let mut files = BTreeMap::new();
        for (place, delta) in diff.deltas().enumerate() {
            let (old, new) = (delta.old_file(), delta.new_file());
            let Some(name) = new.path().filter(|path| new.exists() && is_analysed(path)).and_then(Path::to_str) else {
                continue;
            };
            let old_name = old.path().and_then(Path::to_str).unwrap_or(name).to_owned();
            let mut file = FileDiff { old_name, ..FileDiff::default() };
            // A link's one line is its target, and not a model's text.
            if let Some(patch) = Patch::from_diff(&diff, place)?.filter(|_| new.mode() != FileMode::Link) {
                file.add_hunks(&patch)?;
            }
            files.insert(name.to_owned(), file);
        }
        Ok(ShownDiff { files, changed: self.changed_files(&diff, root) })
    }
}
