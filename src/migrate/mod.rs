//! Turns a project's fixes into branches and pull requests that merge in any order.
//!
//! A run plans from the base commit, compares the plan with what exists, and changes only what differs: branches, then
//! the remote, then pull requests. It keeps no state of its own, so running it again resumes or updates.

mod base;
mod batches;
mod description;
mod earlier;
mod graph;
mod lineage;
mod owners;
mod plan;
mod stamp;
mod summary;
mod work;

use crate::error::{Error, Result};
use crate::forge::{Client, Given, Location, PullState, Pulls};
use crate::git::{Committer, Repository};
use crate::run::Options;
use base::Base;
use earlier::Branch;
use indicatif::ProgressBar;
use plan::Plan;
use std::path::Path;
use std::time::Duration;
use work::{Work, push};

const PREFIX: &str = "dbt-idem/";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    #[default]
    Folder,
    Model,
    /// The set of rules that a model's fix is for
    Rule,
    /// From CODEOWNERS, or else the model's dbt group
    Owner,
}

/// How far a run goes. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Plan,
    Branches,
    Push,
    PullRequests,
}

pub struct Migration {
    pub options: Options,
    pub by: Grouping,
    pub max_models: usize,
    pub base: Option<String>,
    pub remote: Option<String>,
    pub forge: Given,
    pub reach: Reach,
    pub is_draft: bool,
    /// Write the descriptions even if no pull request is opened.
    pub is_verbose: bool,
}

pub struct Outcome {
    base: String,
    rows: Vec<Row>,
    not_fixed: String,
    /// What went wrong after the work had begun.
    pub errors: Vec<Error>,
}

#[derive(Default)]
struct Row {
    branch: String,
    models: usize,
    rules: String,
    state: Vec<String>,
    url: String,
    /// Its title and description.
    pull_request: String,
}

impl Outcome {
    pub fn has_models(&self) -> bool {
        self.rows.iter().any(|row| row.models > 0)
    }
}

impl Migration {
    /// `on_wait` hears of each wait for a rate limit, and `warn` of what is amiss before anything is written.
    pub fn run(&self, progress: &ProgressBar, on_wait: impl Fn(Duration), warn: impl Fn(&[String])) -> Result<Outcome> {
        let first = self.options.paths.iter().find(|path| path.exists());
        let repository = Repository::around(first.map_or(Path::new("."), |path| path))?;
        let mut base = Base::find(&repository, self.base.as_deref(), self.remote.as_deref())?;
        let committer = (self.reach >= Reach::Branches).then(|| Committer::new(&repository)).transpose()?;
        let pulls =
            (self.reach == Reach::PullRequests).then(|| self.connect(&repository, &base, on_wait)).transpose()?;
        if self.reach >= Reach::Push {
            // git may ask for a password.
            base = progress.suspend(|| base.fetched(&repository))?;
        }
        if self.reach >= Reach::Branches {
            base.check_room(&repository, self.reach >= Reach::Push)?;
        }
        progress.set_message(format!("Analysing {}", base.name));
        let Plan { branches, earlier, summary, warnings } = Plan::new(self, &repository, &base, pulls.as_ref())?;
        progress.suspend(|| warn(&warnings));

        let (none, mut errors) = (Branch::default(), Vec::new());
        let mut all: Vec<Work> = branches
            .iter()
            .map(|planned| Work::new(planned, earlier.branches.get(&planned.branch).unwrap_or(&none)))
            .collect();
        let step =
            |what: &str, place: usize| progress.set_message(format!("{what} {} of {}", place + 1, branches.len()));
        for (place, work) in all.iter_mut().enumerate() {
            step("Building branch", place);
            let mut build = || work.build(&repository, base.commit, committer.as_ref());
            // A key may ask for its passphrase.
            if committer.as_ref().is_some_and(|committer| committer.signs) {
                progress.suspend(build)
            } else {
                build()
            }?;
        }
        let unplanned =
            earlier.branches.iter().filter(|(name, _)| branches.iter().all(|planned| planned.branch != **name));
        let spent =
            unplanned.map(|(name, branch)| self.retire(&repository, name, branch)).collect::<Result<Vec<_>>>()?;
        if self.reach >= Reach::Push {
            errors = progress.suspend(|| push(&repository, &base.remote, &mut all))?;
        }
        if let Some((pulls, target)) = pulls.as_ref().zip(base.branch.as_deref()) {
            for (place, work) in all.iter_mut().enumerate() {
                step("Pull request", place);
                let Err(failure) = work.propose(pulls, target, self.is_draft) else { continue };
                work.row.state.push("pull request failed".to_owned());
                // Only a complaint about this one request leaves hope for the next.
                let is_hopeless = !matches!(failure.status, Some(400 | 409 | 422));
                errors.push(Error::from(failure).within(Path::new(&work.planned.branch)));
                if is_hopeless {
                    break;
                }
            }
        }
        let rows = all.into_iter().map(|work| work.row).chain(spent.into_iter().flatten()).collect();
        Ok(Outcome { base: format!("{} ({:.8})", base.name, base.commit), rows, not_fixed: summary, errors })
    }

    fn connect<'c>(&self, repository: &Repository, base: &Base, on_wait: impl Fn(Duration) + 'c) -> Result<Pulls<'c>> {
        if base.branch.is_none() {
            return Err(Error::new(format!("a pull request needs a branch to go to, and {} is none", base.name))
                .with_help("name one with --base, such as --base origin/main"));
        }
        let location = Location::find(repository.remote_url(&base.remote).as_deref(), &self.forge)?;
        let token = location.token()?;
        Ok(Pulls::new(Client::new(location, token, on_wait)))
    }

    /// A branch that the plan has nothing for. Only a local one is removed: the fixes may be missing from the plan
    /// because of this run's options, so a pull request is for a person to close.
    fn retire(&self, repository: &Repository, name: &str, branch: &Branch) -> Result<Option<Row>> {
        let row = |state: &str| Row { branch: name.to_owned(), state: vec![state.to_owned()], ..Row::default() };
        let local = branch.local.as_ref().filter(|local| !local.models.is_empty());
        Ok(match (branch.pull_in(PullState::Open), local) {
            _ if branch.left.is_some() => None,
            (Some(pull), _) => Some(Row { url: pull.url.clone(), ..row("nothing left to fix; close it") }),
            (None, Some(_)) if self.reach == Reach::Plan => Some(row("to remove")),
            (None, Some(local)) => {
                repository.move_branch(name, Some(local.tip), None)?;
                Some(row(&format!("removed (was {:.8})", local.tip)))
            }
            (None, None) => None,
        })
    }
}
