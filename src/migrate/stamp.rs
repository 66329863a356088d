//! Tells the migration's own commits from all others, by trailers in their messages.
//!
//! The last trailer is a hash of the message and of the changed files, so a commit that anyone amends stops being the
//! migration's. All that a later run needs to know is in the commits, so it can be run from any clone.

use super::base::Base;
use crate::error::Result;
use crate::forge::encoded;
use crate::git::{Blob, Repository};
use crate::report::fingerprint;
use git2::{Commit, Oid};

const MODEL: &str = "Dbt-Idem-Model: ";
const BASE: &str = "Dbt-Idem-Base: ";
const CHECK: &str = "Dbt-Idem-Check: ";
/// How far the migration's commits are looked for below someone else's.
const MOST_FOREIGN: usize = 200;

/// A short name for a text, which is the same on every machine.
pub fn digest(text: &str) -> String {
    format!("{:.10}", fingerprint(text))
}

fn check(message: &str, files: &[Blob]) -> String {
    let mut files: Vec<String> = files.iter().map(|(name, id)| format!("{id} {name}\0")).collect();
    files.sort();
    digest(&format!("{message}{}", files.concat()))
}

/// `models` are paths, as git names them.
pub fn stamped(message: &str, models: &[&str], base: &Base, files: &[Blob]) -> String {
    let models: String = models.iter().map(|path| format!("{MODEL}{}\n", encoded(path).replace("%2F", "/"))).collect();
    let branch = base.branch.as_ref().map_or(String::new(), |branch| format!(" {branch}"));
    let message = format!("{message}\n{models}{BASE}{}{branch}\n", base.commit);
    format!("{message}{CHECK}{}\n", check(&message, files))
}

/// What a branch has on top of its base.
#[derive(Debug)]
pub struct History {
    pub tip: Oid,
    /// Of the migration's own commits, the oldest first.
    messages: Vec<String>,
    /// The commit below them.
    start: Oid,
    pub has_foreign_commit: bool,
    pub models: Vec<String>,
    /// The branch that it was built for.
    pub base_branch: Option<String>,
}

impl History {
    pub fn read(repository: &Repository, tip: Oid, base: Oid) -> Result<Self> {
        let (mut messages, mut models, mut base_branch) = (Vec::new(), Vec::new(), None);
        let (mut start, mut foreign) = (tip, 0);
        while foreign < MOST_FOREIGN {
            let commit = repository.git.find_commit(start)?;
            let message = String::from_utf8_lossy(commit.message_bytes()).into_owned();
            let trailers = |key| message.lines().filter_map(move |line: &str| line.strip_prefix::<&str>(key));
            let is_own = is_intact(repository, &commit, &message)?;
            if !is_own && repository.contains(base, start) {
                break;
            }
            foreign += usize::from(!is_own);
            models.extend(
                trailers(MODEL).map(|path| percent_encoding::percent_decode_str(path).decode_utf8_lossy().into()),
            );
            let mut built_on = trailers(BASE).flat_map(|value| value.split(' '));
            let Ok(parent) = commit.parent_id(0) else { break };
            // The base may have been rewritten since, and is no part of the branch's work.
            let is_first = built_on.next() == Some(&parent.to_string());
            base_branch = base_branch.or(built_on.next().map(str::to_owned));
            messages.splice(..0, is_own.then(|| message.clone()));
            start = parent;
            if is_first {
                break;
            }
        }
        Ok(Self { tip, messages, start, has_foreign_commit: foreign > 0, models, base_branch })
    }

    /// Whether building these commits on `base` would give the same again.
    pub fn is(&self, base: Oid, messages: &[&str]) -> bool {
        !self.has_foreign_commit && self.start == base && self.messages == messages
    }
}

fn is_intact(repository: &Repository, commit: &Commit, message: &str) -> Result<bool> {
    let (Some((text, stated)), 1, Ok(parent)) = (message.rsplit_once(CHECK), commit.parent_count(), commit.parent(0))
    else {
        return Ok(false);
    };
    [parent.id(), commit.id()].into_iter().try_for_each(|id| repository.fetch_files(id, |_| false))?;
    Ok(stated.trim() == check(text, &repository.changed_blobs(Some(&parent.tree()?), &commit.tree()?, "")?))
}
