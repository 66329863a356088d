//! Gets the commits that a CI job's shallow clone lacks.

use super::Repository;
use crate::error::{Error, Result};
use git2::Oid;
use std::process::{Command, Stdio};

impl Repository {
    /// Fetches those that are missing, and no more history than the clone has. No branch moves.
    pub fn ensure_commits(&self, remote: &str, commits: &[Oid]) -> Result<()> {
        let missing: Vec<Oid> = commits.iter().copied().filter(|id| self.git.find_commit(*id).is_err()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        self.fetch_commits(remote, &missing, "--depth=1")
    }

    /// The last commit that both have, after fetching all their history.
    pub fn fetched_merge_base(&self, remote: &str, base: Oid, head: Oid) -> Result<Oid> {
        match self.git.is_shallow() {
            true => self.fetch_commits(remote, &[base, head], "--unshallow")?,
            false => self.ensure_commits(remote, &[base, head])?,
        }
        // libgit2 remembers where history ended when it opened the repository.
        Ok(git2::Repository::open(self.git.path())?.merge_base(base, head)?)
    }

    fn fetch_commits(&self, remote: &str, commits: &[Oid], if_shallow: &str) -> Result<()> {
        let names: Vec<String> = commits.iter().map(Oid::to_string).collect();
        let mut git = Command::new("git");
        git.current_dir(&self.root).env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null());
        git.args(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]);
        git.args(self.git.is_shallow().then_some(if_shallow)).args(["--", remote]).args(&names);
        let cause = match git.output() {
            Ok(done) if done.status.success() => return Ok(()),
            // A URL may hold a token.
            Ok(done) => String::from_utf8_lossy(&done.stderr)
                .split_whitespace()
                .map(|word| if word.contains("://") { "the remote" } else { word })
                .collect::<Vec<_>>()
                .join(" "),
            Err(error) => format!("cannot run git: {error}"),
        };
        Err(Error::new(format!("cannot fetch {} from `{remote}`: {cause}", names.join(" and ")))
            .with_help("let the job's git keep its credentials, or clone with all history (`fetch-depth: 0`)"))
    }
}
