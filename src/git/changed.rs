//! What a branch has changed.

use super::Repository;
use crate::error::Result;
use crate::project::repository_root;
use crate::run::ChangedFile;
use git2::{Diff, Oid};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The files that were added, edited or deleted since the branch left `reference`, committed or not.
pub fn changed_since(paths: &[PathBuf], reference: &str) -> Result<Vec<ChangedFile>> {
    let real: Vec<PathBuf> = paths.iter().map(|path| path.canonicalize().unwrap_or_else(|_| path.clone())).collect();
    let one_of_each: BTreeMap<_, _> = real.iter().map(|path| (repository_root(path), path)).collect();
    let mut files = Vec::new();
    for path in one_of_each.values() {
        let repository = Repository::around(path)?;
        let base = repository.fork_point(reference)?;
        repository.fetch_files(base, is_analysed)?;
        // The user's `git` knows every kind of index, and which files a sparse checkout leaves out.
        let differing = ["diff", "--name-only", "--no-renames", "--ignore-submodules", "-z", &base.to_string(), "--"];
        let mut names = repository.names(&differing)?;
        names.extend(repository.names(&["ls-files", "--others", "--exclude-standard", "-z"])?);
        let tree = repository.git.find_commit(base)?.tree()?;
        for path in names.iter().map(Path::new).filter(|path| is_analysed(path)) {
            let before = tree.get_path(path).map(|entry| repository.text_of(entry.id())).unwrap_or_default();
            files.push(ChangedFile { path: repository.root.join(path), before });
        }
    }
    Ok(files)
}

/// Whether a change to this file can change what is found in a model.
pub(super) fn is_analysed(path: &Path) -> bool {
    crate::source::is_sql(path) || crate::source::has_extension(path, &["py", "yml", "yaml"])
}

impl Repository {
    /// The commit at which `HEAD` left `reference`. Where a shallow clone does not show it, `reference` itself.
    pub fn fork_point(&self, reference: &str) -> Result<Oid> {
        let commit = self.commit(reference)?.id();
        let head = self.git.head().ok().and_then(|head| head.target());
        Ok(head.and_then(|head| self.git.merge_base(commit, head).ok()).unwrap_or(commit))
    }

    /// Empty if there is no such blob.
    fn text_of(&self, id: Oid) -> String {
        self.git.find_blob(id).map(|blob| String::from_utf8_lossy(blob.content()).into_owned()).unwrap_or_default()
    }

    /// The files of a diff that analysis reads, as paths under `root`.
    pub(super) fn changed_files(&self, diff: &Diff, root: &Path) -> Vec<ChangedFile> {
        let mut files = Vec::new();
        for delta in diff.deltas() {
            let (old, new) = (delta.old_file(), delta.new_file());
            let paths = new.path().into_iter().chain(old.path().filter(|_| old.path() != new.path()));
            for path in paths.filter(|path| is_analysed(path)) {
                let before = if old.path() == Some(path) { self.text_of(old.id()) } else { String::new() };
                files.push(ChangedFile { path: root.join(path), before });
            }
        }
        files
    }
}
