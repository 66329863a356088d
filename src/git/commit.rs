//! Makes commit objects, without the index or the work tree.

use super::Repository;
use crate::error::{Error, Result};
use git2::build::TreeUpdateBuilder;
use git2::{FileMode, Oid, Signature, Tree};
use std::path::Path;

/// A file's name and its new blob.
pub type Blob = (String, Oid);

/// Commits as the user would.
pub struct Committer<'r> {
    repository: &'r Repository,
    author: Signature<'static>,
    committer: Signature<'static>,
    pub signs: bool,
}

impl<'r> Committer<'r> {
    /// The user's `git` is asked first, since libgit2 does not read all the places that settings come from.
    pub fn new(repository: &'r Repository) -> Result<Self> {
        let identity = |variable: &str| {
            let line = repository.ask(&["var", variable], "").ok()?;
            let (name, rest) = line.split_once('<')?;
            Signature::now(name, rest.split_once('>')?.0).ok()
        };
        let git = &repository.git;
        let author = identity("GIT_AUTHOR_IDENT").or_else(|| git.author_from_env().ok());
        let committer = identity("GIT_COMMITTER_IDENT").or_else(|| git.committer_from_env().ok());
        let (author, committer) = author.zip(committer).ok_or_else(|| {
            Error::new("git does not know who you are").with_help("set user.name and user.email with `git config`")
        })?;
        let signs = match repository.ask(&["config", "--bool", "commit.gpgsign"], "") {
            Ok(value) => value == "true",
            Err(_) => git.config()?.get_bool("commit.gpgsign").unwrap_or(false),
        };
        Ok(Self { repository, author, committer, signs })
    }

    /// A child of `parent` that differs from it in these files. No branch moves.
    pub fn commit(&self, parent: Oid, files: &[Blob], message: &str) -> Result<Oid> {
        let git = &self.repository.git;
        let parent = git.find_commit(parent)?;
        let (old, mut update) = (parent.tree()?, TreeUpdateBuilder::new());
        for (name, blob) in files {
            let is_executable = old
                .get_path(Path::new(name))
                .is_ok_and(|entry| entry.filemode() == i32::from(FileMode::BlobExecutable));
            update.upsert(name, *blob, if is_executable { FileMode::BlobExecutable } else { FileMode::Blob })?;
        }
        let tree = git.find_tree(update.create_updated(git, &old)?)?;
        if !self.signs {
            return Ok(git.commit(None, &self.author, &self.committer, message, &tree, &[&parent])?);
        }
        // git knows each kind of key, and the programs that hold them.
        let (parent, tree) = (parent.id().to_string(), tree.id().to_string());
        let signed = self.repository.ask(&["commit-tree", "-S", "-p", &parent, &tree], message);
        let signed =
            signed.map_err(|error| error.with_help("commit.gpgsign is on; check that `git commit` can sign"))?;
        Ok(git.revparse_single(&signed)?.id())
    }
}

impl Repository {
    /// The files in which `new` differs from `old`. One that is gone, or has another mode, has the id of its folder.
    ///
    /// libgit2's diff would read the folders that are equal too.
    pub fn changed_blobs(&self, old: Option<&Tree>, new: &Tree, folder: &str) -> Result<Vec<Blob>> {
        let name_of = |entry: &git2::TreeEntry| format!("{folder}{}", String::from_utf8_lossy(entry.name_bytes()));
        let gone = old.into_iter().flatten().filter(|entry| new.get_name_bytes(entry.name_bytes()).is_none());
        let mut changed: Vec<Blob> = gone.map(|entry| (name_of(&entry), new.id())).collect();
        for entry in new {
            match old.and_then(|old| old.get_name_bytes(entry.name_bytes())) {
                Some(was) if was.filemode() != entry.filemode() => changed.push((name_of(&entry), new.id())),
                Some(was) if was.id() == entry.id() => {}
                was if entry.filemode() == i32::from(FileMode::Tree) => {
                    let was = was.map(|was| self.git.find_tree(was.id())).transpose()?;
                    let inner = format!("{}/", name_of(&entry));
                    changed.extend(self.changed_blobs(was.as_ref(), &self.git.find_tree(entry.id())?, &inner)?);
                }
                _ => changed.push((name_of(&entry), entry.id())),
            }
        }
        Ok(changed)
    }
}
