//! Reads and writes a repository through libgit2. What needs the user's credentials or keys goes through their `git`.

mod branches;
mod changed;
mod command;
mod commit;
mod export;
mod fetch;
mod hunks;
mod on_head;
mod partial;

pub use branches::Push;
pub use changed::changed_since;
pub use commit::{Blob, Committer};
pub use export::Export;
pub use hunks::{FileDiff, ShownDiff};
pub use on_head::Prepared;

use crate::error::{Error, Result};
use crate::source::shown;
use git2::Commit;
use std::path::{Path, PathBuf};

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::new(format!("git: {}", error.message()))
    }
}

/// A repository with a work tree.
pub struct Repository {
    pub git: git2::Repository,
    /// The top of the work tree, with no symbolic link in it.
    pub root: PathBuf,
}

impl Repository {
    /// The one that a file or a folder is in.
    pub fn around(path: &Path) -> Result<Self> {
        let real = path.canonicalize().map_err(|error| Error::in_file(path, error))?;
        let git = git2::Repository::discover(&real).map_err(|error| match error.code() {
            git2::ErrorCode::NotFound => Error::new(format!("`{}` is not in a git repository", shown(&real))),
            _ if error.message().contains("extension") => Error::from(error)
                .with_help("this kind of repository cannot be read; run the command in a clone with git's defaults"),
            _ => error.into(),
        })?;
        // libgit2 looks in the index for attributes, and cannot read a sparse or a split one.
        git.set_index(&mut git2::Index::new()?)?;
        let root = git.workdir().and_then(|root| root.canonicalize().ok());
        Ok(Self { root: root.ok_or_else(|| Error::in_file(git.path(), "the repository has no work tree"))?, git })
    }

    /// The commit that a branch, a tag or any other revision names.
    pub fn commit(&self, revision: &str) -> Result<Commit<'_>> {
        self.git.revparse_single(revision).and_then(|object| object.peel_to_commit()).map_err(|_| {
            Error::new(format!("`{revision}` names no commit in this repository"))
                .with_help("check its spelling, or fetch it")
        })
    }

    /// A path of the work tree as git names it: from the top, with `/`. The top itself is empty.
    pub fn name_of(&self, path: &Path) -> Result<String> {
        name_in(&self.root, path)
    }

    /// A remote's URL, after `insteadOf`. It may hold a password, so it is never shown.
    pub fn remote_url(&self, remote: &str) -> Option<String> {
        Some(self.git.find_remote(remote).ok()?.url().ok()?.to_owned())
    }
}

/// Follows symbolic links, since git records the file that a link leads to. The file need not exist.
fn name_in(root: &Path, path: &Path) -> Result<String> {
    let path = std::path::absolute(path).map_err(|error| Error::in_file(path, error))?;
    let resolved = |existing: &Path| Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?));
    let real = path.ancestors().find_map(resolved).unwrap_or_default();
    let inside = real.strip_prefix(root).map_err(|_| Error::in_file(&path, "it is outside the repository"))?;
    let parts: Option<Vec<&str>> = inside.iter().map(|part| part.to_str()).collect();
    Ok(parts.ok_or_else(|| Error::in_file(&path, "its name is not UTF-8"))?.join("/"))
}
