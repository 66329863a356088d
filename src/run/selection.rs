//! Selectors that match no model. A misspelt exclusion would let `fix` edit the very model that it was to spare.

use super::Options;
use crate::error::{Error, Result, nearest};
use crate::model::{Candidates, Selector};
use crate::project::{self, Found, Project, Warehouse};

#[derive(Default)]
pub(super) struct Idle(Vec<Term>);

struct Term {
    written: String,
    is_exclusion: bool,
    /// The name of a model that is spelt much like it.
    meant: Option<String>,
    /// In how many of the run's projects it matches nothing.
    misses: usize,
}

impl Idle {
    pub fn add(&mut self, project: &Project, selections: Vec<String>, exclusions: Vec<String>) {
        let all =
            selections.into_iter().map(|term| (term, false)).chain(exclusions.into_iter().map(|term| (term, true)));
        for (written, is_exclusion) in std::collections::BTreeSet::from_iter(all) {
            let meant = nearest(&written, project.models.iter().map(|model| &*model.name)).map(str::to_owned);
            match self.0.iter_mut().find(|term| term.written == written && term.is_exclusion == is_exclusion) {
                Some(term) => (term.misses, term.meant) = (term.misses + 1, term.meant.take().or(meant)),
                None => self.0.push(Term { written, is_exclusion, meant, misses: 1 }),
            }
        }
    }

    /// An error if a command that writes was given such an exclusion.
    pub fn warnings(mut self, examined: &[Found], options: &Options) -> Result<Vec<String>> {
        self.forget_those_of_other_projects(examined, options);
        let mut warnings = Vec::new();
        for Term { written, is_exclusion, meant, .. } in self.0 {
            let what = format!("`{written}` {} no model", if is_exclusion { "excludes" } else { "selects" });
            let meant = match written.contains(',') {
                true => Some("a comma asks for all of its terms at once, so put spaces between models".to_owned()),
                false => meant.map(|meant| format!("did you mean `{meant}`?")),
            };
            if is_exclusion && options.writes && !options.exclude.is_empty() {
                let help = meant.unwrap_or("correct it, or take it out of --exclude".to_owned());
                return Err(Error::new(format!("{what}, so nothing was written")).with_help(help));
            }
            warnings.push(meant.map_or(what.clone(), |meant| format!("{what}; {meant}")));
        }
        Ok(warnings)
    }

    /// One list often serves all projects of a repository.
    fn forget_those_of_other_projects(&mut self, examined: &[Found], options: &Options) {
        let top =
            examined.iter().find_map(|found| project::repository_root(&found.root)).filter(|_| !self.0.is_empty());
        let around = top.and_then(|top| project::discover(&[top.to_owned()]).ok()).unwrap_or_default();
        let roots: std::collections::BTreeSet<_> = examined.iter().chain(&around).map(|found| &found.root).collect();
        for root in roots {
            let is_examined = examined.iter().any(|found| found.root == *root);
            let is_open = |term: &Term| !is_examined || term.misses < examined.len();
            let project = self.0.iter().any(is_open).then(|| Project::load(root, options.variables.clone()).ok());
            let Some(project) = project.flatten() else { continue };
            let candidates = Candidates::new(&project, &Warehouse::all()[0], options.copied.as_ref());
            let is_idle = |term: &Term| {
                Selector::parse(std::slice::from_ref(&term.written)).is_ok_and(|one| !one.idle(&candidates).is_empty())
            };
            self.0.retain(|term| !is_open(term) || is_idle(term));
        }
    }
}
