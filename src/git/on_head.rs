//! Commits edits of the work tree on the current branch, and nothing else that is staged or changed.
//!
//! The commit is made from HEAD's tree before any file is written, so a refusal or a failure to sign changes nothing.
//! Its id is noted until the branch has it, so that the next run can undo the files of one that was killed.

use super::{Blob, Committer, Repository};
use crate::error::{Error, Result};
use crate::run::Change;
use crate::source::shown;
use git2::{AttrCheckFlags, Oid, RepositoryState, Tree};
use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

/// In the git folder.
const UNFINISHED: &str = "dbt-idem-unfinished";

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
        if git.state() != RepositoryState::Clean || !repository.names(&["ls-files", "--unmerged", "-z"])?.is_empty() {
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
        let (mut files, mut refused, staged) = (Vec::new(), Vec::new(), repository.staged("HEAD")?);
        for change in changes {
            let name = repository.name_of(&change.before.path)?;
            match repository.refusal(change, &name, &git.find_commit(parent)?.tree()?, staged.contains(&name))? {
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
        let narrowed = Self { id, files, ..self };
        narrowed.announce().map(|()| Some(narrowed))
    }

    /// Before the files are written.
    pub fn announce(&self) -> Result<()> {
        let note = self.repository.git.path().join(UNFINISHED);
        std::fs::write(&note, self.id.to_string()).map_err(|error| Error::in_file(&note, error))
    }

    /// Gives HEAD's text back to each file that is just as an unfinished commit has it. Says whether there was any.
    pub fn undo_unfinished(path: &Path) -> Result<bool> {
        let Ok(repository) = Repository::around(path) else { return Ok(false) };
        let (git, note) = (&repository.git, repository.git.path().join(UNFINISHED));
        let commit = std::fs::read_to_string(&note).ok().and_then(|id| repository.commit(&id).ok());
        let head = repository.commit("HEAD").ok();
        let Some((commit, head)) = commit.zip(head).filter(|(commit, head)| commit.parent_id(0) == Ok(head.id()))
        else {
            return Ok(false);
        };
        let (old, staged) = (head.tree()?, repository.staged("HEAD")?);
        let unlike_commit = repository.staged(&commit.id().to_string())?;
        let mut written = repository.changed_blobs(Some(&old), &commit.tree()?, "")?;
        written.retain(|(name, id)| {
            let text = std::fs::read_to_string(repository.root.join(name));
            text.is_ok_and(|text| repository.stored(name, &text).is_ok_and(|now| now == *id))
                && !(staged.contains(name) && unlike_commit.contains(name))
        });
        // git restores only what its index knows, and then removes what HEAD lacks.
        let from_input = ["--pathspec-from-file=-", "--pathspec-file-nul"];
        if !written.is_empty() {
            repository.stage(&written)?;
            let restore = ["--literal-pathspecs", "restore", "--source=HEAD", "--staged", "--worktree"];
            repository.ask(&[&restore[..], &from_input].concat(), &listed(&written))?;
        }
        _ = std::fs::remove_file(git.path().join(UNFINISHED));
        Ok(!written.is_empty())
    }

    /// Once the files are written: stages them and moves the branch. Gives the branch's name.
    pub fn land(&self) -> Result<&str> {
        let git = &self.repository.git;
        let land = || {
            self.repository.stage(&self.files)?;
            Ok(git.reference_matching(&self.reference, self.id, true, self.parent, "commit: dbt-idem fix").map(drop)?)
        };
        land().map_err(|error: Error| error.with_help("the files are fixed, but not committed; run this again"))?;
        _ = std::fs::remove_file(git.path().join(UNFINISHED));
        Ok(self.reference.strip_prefix("refs/heads/").unwrap_or(&self.reference))
    }
}

fn listed(files: &[Blob]) -> String {
    files.iter().map(|(name, _)| format!("{name}\0")).collect()
}

/// The index is left to the user's `git`, since libgit2 reads neither a sparse nor a split one.
impl Repository {
    /// The files in which the index differs from a commit.
    fn staged(&self, commit: &str) -> Result<BTreeSet<String>> {
        self.names(&["diff-index", "--cached", "--name-only", "-z", commit, "--"])
    }

    fn stage(&self, files: &[Blob]) -> Result<()> {
        self.ask(&["update-index", "--add", "-z", "--stdin"], &listed(files)).map(drop)
    }

    /// The blob that git would store for a text of the work tree, with its line ends converted.
    fn stored(&self, name: &str, text: &str) -> Result<Oid> {
        let mut writer = self.git.blob_writer(Some(Path::new(name)))?;
        writer.write_all(text.as_bytes()).map_err(|error| Error::in_file(Path::new(name), error))?;
        Ok(writer.commit()?)
    }

    /// Why a commit of this file would hold more than the change, if it would.
    fn refusal(&self, change: &Change, name: &str, head: &Tree, is_staged: bool) -> Result<Option<&'static str>> {
        let path = Path::new(name);
        let committed = head.get_path(path).ok().map(|entry| entry.id());
        let filter = self.git.get_attr(path, "filter", AttrCheckFlags::default())?;
        Ok(match committed {
            _ if matches!(git2::AttrValue::from_string(filter), git2::AttrValue::String(_)) => {
                Some("it has a git filter, which only `git commit` runs")
            }
            None if change.is_new && !is_staged => None,
            None => Some("it is not committed in this repository"),
            // By content, since `git status` passes over a file that is assumed to be unchanged.
            Some(id) if !change.is_new && !is_staged && self.stored(name, &change.before.text)? == id => None,
            Some(_) => Some("it has uncommitted changes"),
        })
    }
}
