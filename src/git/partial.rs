//! Partial clones, which git fills on demand and libgit2 does not.

use super::Repository;
use crate::error::{Error, Result};
use git2::Oid;
use std::path::Path;

impl Repository {
    /// The remote that has what a partial clone lacks.
    fn promisor(&self) -> Option<String> {
        let (config, remotes) = (self.git.config().ok()?, self.git.remotes().ok()?);
        let promises = |name: &&str| config.get_bool(&format!("remote.{name}.promisor")).unwrap_or(false);
        remotes.iter().flatten().find(promises).map(str::to_owned)
    }

    /// Makes sure of a commit's folders, and of those of its files that are wanted.
    pub fn fetch_files(&self, commit: Oid, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let Some(remote) = self.promisor() else { return Ok(()) };
        let objects = self.git.odb()?;
        let missing = |line: &String| {
            let (entry, name) = line.split_once('\t')?;
            let [mode, "blob", id] = entry.split(' ').collect::<Vec<_>>()[..] else { return None };
            let is_needed = mode == "120000" || is_wanted(Path::new(name));
            (is_needed && !objects.exists(Oid::from_str_ext(id, commit.object_format()).ok()?))
                .then(|| format!("{id}\n"))
        };
        let listed = self.names(&["ls-tree", "-r", "-z", &commit.to_string()]).map_err(lacking)?;
        let ids: String = listed.iter().filter_map(missing).collect();
        if !ids.is_empty() {
            let alone =
                ["-c", "fetch.negotiationAlgorithm=noop", "fetch", "--quiet", "--no-tags", "--filter=blob:none"];
            let quietly = ["--no-write-fetch-head", "--no-recurse-submodules", "--stdin", "--", &remote];
            self.ask(&[&alone[..], &quietly].concat(), &ids).map_err(lacking)?;
        }
        Ok(())
    }

    /// Makes sure of the files in which two commits differ. git fetches them all at once to count their lines.
    pub(super) fn fetch_differences(&self, base: Oid, head: Oid) -> Result<()> {
        if self.promisor().is_some() {
            self.ask(&["diff", "--shortstat", &base.to_string(), &head.to_string(), "--"], "").map_err(lacking)?;
        }
        Ok(())
    }
}

fn lacking(error: Error) -> Error {
    Error::new(format!("cannot fetch the files that this partial clone lacks: {error}"))
        .with_help("let git reach the remote, or clone without --filter")
}
