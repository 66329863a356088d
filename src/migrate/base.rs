//! The commit that a migration starts from, and the branch that its pull requests go to.

use super::PREFIX;
use crate::error::{Error, Result};
use crate::git::Repository;
use git2::Oid;

pub struct Base {
    pub commit: Oid,
    /// As the user would name it.
    pub name: String,
    /// Its name on the remote. A tag or a commit has none.
    pub branch: Option<String>,
    pub remote: String,
    /// It is a remote-tracking branch, and so holds none of the user's own work.
    is_remote: bool,
}

impl Base {
    pub fn find(repository: &Repository, revision: Option<&str>, remote: Option<&str>) -> Result<Self> {
        let (git, revision) = (&repository.git, revision.unwrap_or("HEAD"));
        let commit = repository.commit(revision)?.id();
        let reference = git.revparse_ext(revision)?.1.and_then(|reference| reference.resolve().ok());
        let full = reference.as_ref().and_then(|reference| reference.name().ok()).unwrap_or_default();
        let config = git.config()?;
        let remotes = git.remotes()?;
        let remotes: Vec<&str> = remotes.iter().flatten().collect();
        let tracking = |remote: &&str| {
            Some((remote.to_string(), full.strip_prefix(&format!("refs/remotes/{remote}/"))?.to_owned()))
        };
        let local = full.strip_prefix("refs/heads/");
        let upstream = local.and_then(|local| {
            let setting = |key: &str| config.get_string(&format!("branch.{local}.{key}")).ok();
            let remote = setting("remote").filter(|remote| remotes.contains(&remote.as_str()))?;
            Some((remote, setting("merge")?.strip_prefix("refs/heads/")?.to_owned()))
        });
        let (its_remote, branch) = upstream.or_else(|| remotes.iter().find_map(tracking)).unzip();
        let only = if let [only] = remotes[..] { only } else { "origin" };
        let branch = branch.or(local.map(str::to_owned));
        if let Some(own) = [local, branch.as_deref()].into_iter().flatten().find(|name| name.starts_with(PREFIX)) {
            return Err(Error::new(format!("the base, {own}, is one of the migration's own branches"))
                .with_help("switch to the branch that it is for, or name that with --base"));
        }
        let name = local.or(full.strip_prefix("refs/remotes/")).unwrap_or(revision).to_owned();
        let remote = remote.map(str::to_owned).or(its_remote).unwrap_or(only.to_owned());
        Ok(Self { commit, name, branch, remote, is_remote: full.starts_with("refs/remotes/") })
    }

    /// git keeps branches as files, so one that is named like the migration's folder leaves no room for it.
    pub fn check_room(&self, repository: &Repository, is_pushed: bool) -> Result<()> {
        let (name, remote) = (PREFIX.trim_end_matches('/'), &self.remote);
        let exists = |place: &str| repository.git.find_reference(&format!("refs/{place}/{name}")).is_ok();
        let (which, help) = match () {
            () if exists("heads") => (String::new(), format!("rename it: git branch -m {name} {name}-work")),
            () if is_pushed && exists(&format!("remotes/{remote}")) => {
                (format!(" on {remote}"), "rename or delete it there".to_owned())
            }
            () => return Ok(()),
        };
        let cause = format!("git cannot make branches under `{PREFIX}` while there is a branch `{name}`{which}");
        Err(Error::new(cause).with_help(help))
    }

    /// The base as the remote has it now. Pushing from anything else would publish the user's own commits with the
    /// fixes, or propose again what is merged already.
    pub fn fetched(self, repository: &Repository) -> Result<Self> {
        let Self { commit, name, remote, .. } = &self;
        if repository.remote_url(remote).is_none() {
            return Err(Error::new("the repository has no such remote to push to").with_help("name one with --remote"));
        }
        let patterns = [format!("{}*", PREFIX.trim_end_matches('/'))].into_iter().chain(self.branch.clone());
        repository.fetch(remote, &patterns.collect::<Vec<_>>())?;
        let tips = repository.tips(&format!("refs/remotes/{remote}/"), "")?;
        let unpushed = Error::new(format!("{name} has commits that are not on {remote}"));
        match self.branch.as_ref().and_then(|branch| tips.get_key_value(branch)) {
            Some((branch, tip)) if self.is_remote || repository.contains(*tip, *commit) => {
                Ok(Self { commit: *tip, name: format!("{remote}/{branch}"), ..self })
            }
            Some((branch, _)) => Err(unpushed.with_help(format!("push them first, or pass --base {remote}/{branch}"))),
            None if tips.values().any(|tip| repository.contains(*tip, *commit)) => Ok(self),
            None => Err(unpushed.with_help("push them first, or name another --base")),
        }
    }
}
