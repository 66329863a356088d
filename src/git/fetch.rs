//! Gets the commits that a CI job's shallow clone lacks.

use super::Repository;
use super::command::{complaint, run};
use crate::error::{Error, Result};
use git2::Oid;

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
        let mut git = self.command(&["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]);
        git.args(self.git.is_shallow().then_some(if_shallow)).args(["--", remote]).args(&names);
        let done = run(git.env("GIT_TERMINAL_PROMPT", "0"), "")?;
        if done.status.success() {
            return Ok(());
        }
        let (remote, cause) = (complaint(remote.as_bytes()), complaint(&done.stderr));
        Err(Error::new(format!("cannot fetch {} from `{remote}`: {cause}", names.join(" and ")))
            .with_help("let the job's git keep its credentials, or clone with all history (`fetch-depth: 0`)"))
    }
}
