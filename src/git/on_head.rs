//! Commits edits of the work tree on the current branch, and nothing else that is staged or changed.
//!
//! The commit is made from HEAD's tree before any file is written, so a refusal or a failure to sign changes nothing.

use super::{Blob, Committer, Repository};
use crate::error::{Error, Result};
use crate::run::Change;
use crate::source::shown;
use git2::{AttrCheckFlags, Oid, RepositoryState, Tree};
use std::io::Write;
use std::path::Path;

/// A commit that no branch has yet.
pub struct Prepared {
    repository: Repository,
    /// The branch, or `HEAD` if it is detached.
    reference: String,
    parent: Oid,
    pub id: Oid,
    files: Vec<Blob>,
}

impl Prepared {
    /// Nothing if there is no change.
    pub fn new(changes: &[Change], message: &str) -> Result<Option<Self>> {
        let Some(existing) = changes.iter().find(|change| !change.is_new) else { return Ok(None) };
        let repository = Repository::around(&existing.before.path)?;
        let git = &repository.git;
        if git.state() != RepositoryState::Clean || git.index()?.has_conflicts() {
            return Err(Error::new("a merge, rebase or the like is in progress").with_help("finish it, or abort it"));
        }
        let lock = git.path().join("index.lock");
        if lock.exists() {
            return Err(
                Error::in_file(&lock, "another git process is at work").with_help("if none is, remove the file")
            );
        }
        let (reference, parent) = match git.head() {
            Ok(head) => (head.name()?.to_owned(), head.peel_to_commit()?.id()),
            Err(_) => return Err(Error::new("the branch has no commit yet").with_help("commit the project first")),
        };
        let (mut files, mut refused) = (Vec::new(), Vec::new());
        for change in changes {
            let name = repository.name_of(&change.before.path)?;
            match repository.refusal(change, &name, &git.find_commit(parent)?.tree()?)? {
                Some(cause) => refused.push(format!("{}: {cause}", shown(&change.before.path))),
                None => files.push((name.clone(), repository.stored(&name, &change.after)?)),
            }
        }
        if !refused.is_empty() {
            return Err(Error::new(refused.join("\n       ")).with_help(
                "no file was changed; commit or stash your changes, or leave the model out with --exclude",
            ));
        }
        let id = Committer::new(&repository)?.commit(parent, &files, message)?;
        Ok(Some(Self { repository, reference, parent, id, files }))
    }

    /// The same commit with fewer of its changes, some of which may be written already.
    pub fn narrowed(self, changes: &[Change], message: &str) -> Result<Option<Self>> {
        if changes.is_empty() {
            return Ok(None);
        }
        let blob = |change: &Change| {
            let name = self.repository.name_of(&change.before.path)?;
            self.repository.stored(&name, &change.after).map(|blob| (name, blob))
        };
        let files = changes.iter().map(blob).collect::<Result<Vec<_>>>()?;
        let id = Committer::new(&self.repository)?.commit(self.parent, &files, message)?;
        Ok(Some(Self { id, files, ..self }))
    }

    /// Once the files are written: stages them and moves the branch. Gives the branch's name.
    pub fn land(&self) -> Result<&str> {
        let git = &self.repository.git;
        let land = || {
            let mut index = git.index()?;
            index.read(true)?;
            self.files.iter().try_for_each(|(name, _)| index.add_path(Path::new(name)))?;
            index.write()?;
            git.reference_matching(&self.reference, self.id, true, self.parent, "commit: dbt-idem fix").map(drop)
        };
        land().map_err(|error| Error::from(error).with_help("the files are fixed, but not committed"))?;
        Ok(self.reference.strip_prefix("refs/heads/").unwrap_or(&self.reference))
    }
}

impl Repository {
    /// The blob that git would store for a text of the work tree, with its line ends converted.
    fn stored(&self, name: &str, text: &str) -> Result<Oid> {
        let mut writer = self.git.blob_writer(Some(Path::new(name)))?;
        writer.write_all(text.as_bytes()).map_err(|error| Error::in_file(Path::new(name), error))?;
        Ok(writer.commit()?)
    }

    /// Why a commit of this file would hold more than the change, if it would.
    fn refusal(&self, change: &Change, name: &str, head: &Tree) -> Result<Option<&'static str>> {
        let path = Path::new(name);
        let committed = head.get_path(path).ok().map(|entry| entry.id());
        let staged = self.git.index()?.get_path(path, 0).map(|entry| entry.id);
        let filter = self.git.get_attr(path, "filter", AttrCheckFlags::default())?;
        Ok(match committed {
            _ if matches!(git2::AttrValue::from_string(filter), git2::AttrValue::String(_)) => {
                Some("it has a git filter, which only `git commit` runs")
            }
            None if change.is_new && staged.is_none() => None,
            None => Some("it is not committed in this repository"),
            // By content, since `git status` passes over a file that is assumed to be unchanged.
            Some(id) if !change.is_new && staged == committed && self.stored(name, &change.before.text)? == id => None,
            Some(_) => Some("it has uncommitted changes"),
        })
    }
}
