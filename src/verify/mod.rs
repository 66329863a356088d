//! Shows whether models are idempotent by running them, with the user's own dbt.
//!
//! Each model gets scratch copies and checks, as dbt nodes. dbt parses them, and the manifest shows whether their names
//! and their storage are their own. One `dbt run` builds the tables, a second runs the copies incrementally and compares,
//! and an operation drops them all.

mod advice;
mod nodes;
mod placement;
mod render;
mod verdict;

pub use render::{json, text};
pub use verdict::{Check, Outcome, Verdict, Verified};

use crate::dbt::{Access, Invocation, Reach, Results, Workspace};
use crate::error::{Error, Result};
use crate::report::{selector_word, shell_word};
use crate::run::{self, Change, ModelReport, Options};
use nodes::{Node, Scratch, Version};

const MACROS: [&str; 2] =
    [include_str!("../../transforms/verify/building.sql"), include_str!("../../transforms/verify/comparing.sql")];
/// Matches the name of a scratch table of any run.
const SCRATCH_NAME: &str = r"^\w*dbt_idem_[0-9a-f]{6}_[0-9]+_\w+$";

pub struct Request {
    pub options: Options,
    pub dbt: Invocation,
    pub with_fixes: bool,
    /// A date before which the filtered inputs are not read.
    pub since: Option<String>,
    pub keep: bool,
}

/// A temporary project that dbt has parsed, and in which nothing is built yet.
pub struct Session<'r> {
    request: &'r Request,
    workspace: Workspace<'r>,
    /// One for each model of the report, or why it has none.
    scratches: Vec<std::result::Result<Scratch, String>>,
    /// The fixes' edits of macros that the originals call too.
    edited_macros: Vec<Change>,
    /// The tables that a run builds.
    pub relations: Vec<String>,
}

pub struct Verification {
    pub models: Vec<Verified>,
    /// What kept a model from being checked, or the scratch tables from being dropped.
    pub errors: Vec<Error>,
}

impl<'r> Session<'r> {
    pub fn prepare(request: &'r Request) -> Result<Self> {
        let options = Options { unsafe_fixes: true, ..request.options.clone() };
        let mut workspace = Workspace::open(&options, &request.dbt, Access::Scratch, &MACROS)?;
        if !request.with_fixes {
            workspace.report.models.iter_mut().for_each(|model| model.fix = None);
        }
        let Workspace { report, project, prefix, mirror, .. } = &workspace;
        let changes = run::changes(report.fixes())?;
        let scratch = |(place, model): (usize, &ModelReport)| {
            let fixed = model.fix.as_ref().map(|_| {
                let own = changes.iter().find(|change| change.before.path == model.source.path);
                own.map_or(&*model.source.text, |change| &change.after)
            });
            Scratch::new(project, model, fixed, &format!("{prefix}{place}"), request.since.as_deref())
        };
        let mut scratches: Vec<_> = report.models.iter().enumerate().map(scratch).collect();

        if report.fixes().any(|fix| fix.is_rekeyed)
            && project.packages.iter().all(|package| package.name != "dbt_utils")
        {
            mirror.add_surrogate_key()?;
        }
        scratches.iter().flatten().try_for_each(|scratch| mirror.add_models(&scratch.files()))?;
        let is_model = |change: &Change| project.models.iter().any(|model| model.path == change.before.path);
        let is_sql = |change: &Change| change.before.path.extension().is_some_and(|extension| extension == "sql");
        let macros = changes.into_iter().filter(|change| is_sql(change) && !is_model(change));
        let (new_macros, edited_macros): (Vec<_>, Vec<_>) = macros.partition(|change| change.is_new);
        new_macros.iter().try_for_each(|change| mirror.apply(change))?;

        let manifest = workspace.dbt.parse()?;
        let reach = Reach::new(&workspace, &manifest);
        for (scratch, model) in scratches.iter_mut().zip(&report.models) {
            let Ok(planned) = scratch else { continue };
            let prefix = planned.prefix();
            let original = manifest.model(project, &mirror.path_of(&model.source.path));
            let checked = original.ok_or_else(|| "it is disabled on this target".to_owned()).and_then(|original| {
                planned.shows_keys = !reach.check(model, manifest.nodes_named(&prefix))?.may_give_environment();
                reach.check_overrides(Access::Scratch, Some(&planned.traits.strategy))?;
                placement::check(&workspace, model, &planned.traits, original, manifest.nodes_named(&prefix))
            });
            if let Err(reason) = checked {
                *scratch = Err(reason);
            }
        }
        let is_run = |name: &str| scratches.iter().flatten().any(|scratch| name.starts_with(&scratch.prefix()));
        let relations = placement::relations(&workspace, &manifest, is_run)?;
        Ok(Self { request, workspace, scratches, edited_macros, relations })
    }

    pub fn warnings(&self) -> &[String] {
        &self.workspace.report.warnings
    }

    /// The models that will not be run, and why.
    pub fn skipped(&self) -> impl Iterator<Item = (&str, &str)> {
        let reasons = self.scratches.iter().map(|scratch| scratch.as_ref().err());
        self.workspace.report.models.iter().zip(reasons).filter_map(|(model, reason)| Some((&*model.name, &**reason?)))
    }

    pub fn verify(&self) -> Result<Verification> {
        let results = self.build();
        let is_built = !self.request.keep && self.scratches.iter().any(|scratch| scratch.is_ok());
        let arguments =
            serde_json::json!({"prefix": self.workspace.prefix, "schemas": self.workspace.dbt.created_schemas()});
        let dropped = is_built.then(|| self.workspace.dbt.drop_tables("dbt_idem_drop", &arguments));
        let left = dropped.and_then(Result::err).map(|error| {
            Error::new(format!("the scratch tables `{}*` were not dropped: {error}", self.workspace.prefix))
                .with_help("run the same command with --clean")
        });
        let results = results.map_err(|error| match &left {
            Some(left) if self.workspace.dbt.has_built() => {
                Error::new(format!("{error}\n{left}")).with_help("run with --clean")
            }
            _ => error,
        })?;
        let judge = |pair| verdict::judge(pair, &results, &self.workspace.dbt.disclosure);
        let models: Vec<Verified> = self.workspace.report.models.iter().zip(&self.scratches).map(judge).collect();
        let unbuilt = models.iter().filter_map(|model| {
            let (name, word, target) = (&model.name, selector_word(&model.name), shell_word(&self.request.dbt.target));
            Some(Error::new(format!("`{name}` does not build: {}", model.error.as_ref()?)).with_help(format!(
                "if a table that it reads is missing, run `dbt build --target {target} --select +{word} --exclude {word}`"
            )))
        });
        let mut errors: Vec<Error> = unbuilt.chain(left).collect();
        let is_checked = |model: &Verified| model.has(Verdict::Passed) || model.has(Verdict::Failed);
        if errors.is_empty() && !models.iter().any(is_checked) {
            errors.push(Error::new("no check could be made").with_help("the report gives the reason for each model"));
        }
        Ok(Verification { models, errors })
    }

    /// Originals and fixed models run together, unless they need different texts of one macro.
    fn build(&self) -> Result<[Results; 2]> {
        let mut results = Default::default();
        if self.edited_macros.is_empty() {
            self.run_twice(&[Version::Original, Version::Fixed], &mut results)?;
        } else {
            self.run_twice(&[Version::Original], &mut results)?;
            self.edited_macros.iter().try_for_each(|change| self.workspace.mirror.apply(change))?;
            self.run_twice(&[Version::Fixed], &mut results)?;
        }
        Ok(results)
    }

    fn run_twice(&self, versions: &[Version], results: &mut [Results; 2]) -> Result<()> {
        let stages = [(1, "Building scratch tables"), (2, "Running again and comparing")];
        for ((stage, doing), results) in stages.into_iter().zip(results) {
            let is_due = |node: &&Node| versions.contains(&node.version) && node.runs_in(stage);
            let due = self.scratches.iter().flatten().flat_map(|scratch| &scratch.nodes).filter(is_due).count();
            let tags: Vec<String> = versions.iter().map(|version| version.tag(stage)).collect();
            let idle = self.scratches.iter().enumerate().filter(|(_, scratch)| scratch.is_err());
            let idle: Vec<String> = idle.map(|(place, _)| format!("{}{place}", self.workspace.prefix)).collect();
            if due > 0 {
                results.extend(self.workspace.dbt.run(doing, Some(stage), &tags, &idle, due)?);
            }
        }
        Ok(())
    }

    /// Drops the scratch tables of earlier runs, and names them.
    pub fn clean(&self, dry_run: bool) -> Result<Vec<String>> {
        self.workspace
            .dbt
            .drop_tables("dbt_idem_clean", &serde_json::json!({"pattern": SCRATCH_NAME, "dry_run": dry_run}))
    }
}
