//! What earlier runs and other people have left: branches here and on the remote, and their pull requests.

use super::base::Base;
use super::batches::{Claim, next_branch};
use super::stamp::{History, digest};
use super::{PREFIX, description};
use crate::error::Result;
use crate::forge::{Pull, PullState, Pulls};
use crate::git::Repository;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Branch {
    pub local: Option<History>,
    pub remote: Option<History>,
    pub pull: Option<Pull>,
    /// Why it is left as it is.
    pub left: Option<String>,
}

#[derive(Default)]
pub struct Earlier {
    pub branches: BTreeMap<String, Branch>,
    /// The names whose pull requests are known.
    asked: BTreeSet<String>,
}

impl Branch {
    pub fn histories(&self) -> impl Iterator<Item = &History> {
        self.remote.iter().chain(&self.local)
    }

    fn models(&self) -> impl Iterator<Item = &String> {
        self.histories().flat_map(|history| &history.models)
    }

    pub fn pull_in(&self, state: PullState) -> Option<&Pull> {
        self.pull.as_ref().filter(|pull| pull.state == state)
    }
}

impl Earlier {
    /// `is_unselected` tells the models that this run has not looked at.
    pub fn read(repository: &Repository, base: &Base, is_unselected: impl Fn(&str) -> bool) -> Result<Self> {
        let mut branches = BTreeMap::<String, Branch>::new();
        for (name, tip) in repository.tips("refs/heads/", PREFIX)? {
            branches.entry(name).or_default().local = Some(History::read(repository, tip, base.commit)?);
        }
        for (name, tip) in repository.tips(&format!("refs/remotes/{}/", base.remote), PREFIX)? {
            branches.entry(name).or_default().remote = Some(History::read(repository, tip, base.commit)?);
        }
        let checked_out = repository.checked_out()?;
        for (name, branch) in &mut branches {
            let built_for = branch.remote.as_ref().and_then(|remote| remote.base_branch.as_ref());
            branch.left = if branch.histories().any(|history| history.has_foreign_commit) {
                Some("it has a commit that dbt-idem did not make".to_owned())
            } else if checked_out.contains(name) {
                Some("it is checked out".to_owned())
            } else if let Some(other) = built_for.filter(|other| base.branch.as_ref() != Some(other)) {
                Some(format!("it was pushed for the base {other}"))
            } else {
                branch.models().any(|model| is_unselected(model)).then(|| "it has models that are not selected".into())
            };
        }
        Ok(Self { branches, asked: BTreeSet::new() })
    }

    /// Looks up the pull requests of these branches. Says whether any was found, which may change the plan.
    pub fn ask(&mut self, pulls: &Pulls, mut names: Vec<String>) -> Result<bool> {
        let mut has_found = false;
        while let Some(name) = names.pop() {
            if !self.asked.insert(name.clone()) {
                continue;
            }
            let Some(pull) = pulls.of_branch(&name)? else { continue };
            // A later batch of the same group may have been closed, and its branch deleted.
            names.push(next_branch(&name));
            let branch = self.branches.entry(name).or_default();
            if pull.state == PullState::Closed {
                branch.left = Some("its pull request was closed".to_owned());
            }
            (branch.pull, has_found) = (Some(pull), true);
        }
        Ok(has_found)
    }

    /// A branch that nobody has seen or touched claims nothing, and is built anew.
    pub fn claims(&self) -> BTreeMap<String, Claim> {
        let claim = |branch: &Branch| {
            let declined =
                branch.pull_in(PullState::Closed).into_iter().flat_map(|pull| description::models_in(&pull.body));
            Claim {
                models: branch.models().map(|path| digest(path)).chain(declined).collect(),
                is_final: branch.left.is_some(),
            }
        };
        let claiming = self.branches.iter().filter(|(_, branch)| branch.remote.is_some() || branch.left.is_some());
        claiming.map(|(name, branch)| (name.clone(), claim(branch))).collect()
    }
}
