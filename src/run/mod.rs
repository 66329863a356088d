//! Takes every selected model of every project through the stages, in parallel, and collects the results in order.

mod affected;
mod anchor;
mod baseline;
mod callers;
mod changes;
mod configure;
mod evidence;
mod examine;
mod formatter;
mod links;
mod origins;
mod outcome;
mod replacement;
mod selection;
mod shared_macros;
mod solve;
mod suppressions;
mod ties;
mod trial;
mod write;

pub use affected::{Changed, ChangedFile};
pub use baseline::{Baseline, BaselineChoice, NOT_ANALYSED, UNDECIDED};
pub use changes::{Change, changes};
pub use evidence::{Explanation, FactLine};
pub use formatter::Formatter;
pub use origins::Origin;
pub use outcome::{Achievement, Fix, ModelReport, OpenStep, Report, Reported, Unanalysed};
pub use replacement::Replacement;
pub use suppressions::BadSuppression;
pub use ties::tie;
pub use trial::Trial;
pub use write::write;

use crate::error::{Error, Result};
use crate::facts::Upstream;
use crate::model::{Candidates, Copied, Selector};
use crate::plan::RuleSet;
use crate::project::{self, Found, Lookback, ModelId, ModelSettings, Project, Settings, Variables, Warehouse};
use crate::source::shown;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use std::path::{Path, PathBuf};

/// What the command line says. Each setting that is given here beats the one in `dbt-idem.yml`.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub paths: Vec<PathBuf>,
    pub warehouses: Vec<&'static Warehouse>,
    pub lookback: Option<Lookback>,
    pub rules: Vec<String>,
    pub ignore_rules: Vec<String>,
    pub select: Vec<String>,
    pub exclude: Vec<String>,
    pub variables: Variables,
    /// Only the models that these files affect.
    pub changed: Option<Changed>,
    /// Where the paths are those of a commit's copy.
    pub copied: Option<Copied>,
    /// The command goes on to write, so an `exclude` here that matches nothing is an error.
    pub writes: bool,
    pub baseline: BaselineChoice,
    pub formatter: Option<Formatter>,
    pub unsafe_fixes: bool,
    /// Keep each model's facts and their evidence.
    pub explain: bool,
    /// The models are only shown, and were asked for by name.
    pub keeps_excluded: bool,
    /// Keep its relational plan too.
    pub prints_plan: bool,
    /// Keep what it takes to run each model.
    pub trial: bool,
    /// The process ends after this run, and frees the memory faster than the run could.
    pub is_last: bool,
}

/// One project, ready for its models to be examined.
#[derive(Clone)]
struct Run<'r> {
    project: &'r Project,
    options: &'r Options,
    warehouses: &'r [&'static Warehouse],
    /// One for each warehouse.
    upstreams: &'r [Upstream<'r>],
    settings: ModelSettings,
    rules: RuleSet,
    /// Nothing outside this folder is edited.
    boundary: &'r Path,
    /// The macro files that an exclusion names.
    excluded_files: &'r [&'r Path],
}

/// What is gathered from each project, and judged after the last.
#[derive(Default)]
struct Seen {
    idle: selection::Idle,
    links: links::Links,
}

pub fn examine(options: &Options) -> Result<Report> {
    RuleSet::named(&[&options.rules[..], &options.ignore_rules].concat())?;
    let mut report = Report::default();
    let projects = affected::projects_of(options)?;
    let mut seen = Seen::default();
    for (place, found) in projects.iter().enumerate() {
        examine_project(found, options, options.is_last && place + 1 == projects.len(), &mut report, &mut seen)?;
    }
    // A change, or the files of a commit, may well affect no model.
    let is_of_change = options.changed.is_some() && !projects.is_empty()
        || options.paths.iter().all(|path| affected::is_source_file(path));
    if report.models_seen == 0 && !is_of_change {
        let paths: Vec<String> = options.paths.iter().map(|path| format!("`{}`", path.display())).collect();
        return Err(match options.select.is_empty() && options.exclude.is_empty() {
            true => Error::new(format!("found no dbt models in {}", paths.join(", "))).with_help(
                "give a model file, a folder of a dbt project, or a folder with a dbt_project.yml in it or below it",
            ),
            false => Error::new(format!("no model in {} matches the selection", paths.join(", "))),
        });
    }
    report.warnings.extend(seen.idle.warnings(&projects, options)?);
    // A name can have a hole in it.
    report.reword(crate::jinja::readable);
    // Projects can share a folder of models.
    report.models.sort_by(|a, b| a.source.path.as_os_str().cmp(b.source.path.as_os_str()));
    report.models.dedup_by(|a, b| a.source.path == b.source.path);
    seen.links.hold_back_disputed(&mut report);
    Ok(report)
}

fn examine_project(
    found: &Found,
    options: &Options,
    is_last: bool,
    report: &mut Report,
    seen: &mut Seen,
) -> Result<()> {
    let variables = options.variables.clone();
    let project = if found.root.is_dir() {
        Project::load(&found.root, variables)?
    } else {
        Project::of_lone_file(&found.root, variables)
    };
    let root = &project.root().root;
    let through_files = Changed::of_paths(&project, &found.paths).models(&project);
    let changed = options.changed.as_ref().map(|changed| changed.models(&project));
    let is_named = |id: &ModelId| {
        let file = project.model(*id);
        let is_in_paths = found.paths.iter().any(|path| file.path.starts_with(path) || root.starts_with(path));
        file.package == 0
            && (is_in_paths || through_files.contains(id))
            && changed.as_ref().is_none_or(|changed| changed.contains(id))
    };
    let mut models: Vec<ModelId> = project.model_ids().filter(is_named).collect();
    let mut settings = Settings::find(root)?;
    let in_settings = |error: Error| settings.path.as_ref().map_or(error.clone(), |path| error.within(path));
    let given = |flag: &[String], file: &[String]| if flag.is_empty() { file.to_vec() } else { flag.to_vec() };
    let rules = Some(given(&options.rules, &settings.rules)).filter(|rules| !rules.is_empty());
    let rules = rules.map_or(Ok(RuleSet::ALL), |rules| RuleSet::named(&rules)).map_err(in_settings)?;
    // A rule that the command line asks for is not one that the file can turn off.
    let ignored_by_file = RuleSet::named(&std::mem::take(&mut settings.model.ignore_rules))
        .map_err(in_settings)?
        .without(RuleSet::named(&options.rules)?);
    let rules = rules.without(ignored_by_file).without(RuleSet::named(&options.ignore_rules)?);
    let baseline = options.baseline.read(&settings)?;
    let select = Selector::parse(&given(&options.select, &settings.select))?;
    let exclude = Selector::parse(&given(&options.exclude, &settings.exclude))?;

    let warehouses = match [&options.warehouses, &settings.warehouses].into_iter().find(|given| !given.is_empty()) {
        Some(given) => given.clone(),
        None => match project::detect_warehouse(&project) {
            Ok(warehouse) => vec![warehouse],
            // Any will do to find that there is nothing to do.
            Err(_) if !mentions_incremental(&project, &models) => vec![&Warehouse::all()[0]],
            Err(error) => return Err(error),
        },
    };
    let candidates = Candidates::new(&project, warehouses[0], options.copied.as_ref());
    seen.idle.add(&project, select.idle(&candidates), exclude.idle(&candidates));
    if !select.is_empty() {
        let selected = select.models(&candidates);
        models.retain(|id| selected.contains(id));
    }
    let mut excluded: FxHashSet<ModelId> = exclude.models(&candidates);
    let selected = models.len();
    models.retain(|id| options.keeps_excluded || !excluded.contains(id));
    report.models_seen += models.len();
    report.models_excluded += selected - models.len();
    let macro_files = project.macros.files.iter().filter(|file| file.owner == Ok(0)).map(|file| &*file.source.path);
    let excluded_files: Vec<&Path> = macro_files.filter(|path| exclude.has_file(&candidates, path)).collect();
    drop(candidates);

    let upstreams: Vec<Upstream> =
        warehouses.iter().map(|warehouse| Upstream::new(&project, warehouse, &settings.functions)).collect();
    let outermost = found.paths.iter().filter(|path| root.starts_with(path)).min_by_key(|path| path.as_os_str().len());
    let run = Run {
        project: &project,
        options,
        warehouses: &warehouses,
        upstreams: &upstreams,
        settings: ModelSettings { lookback: options.lookback.or(settings.model.lookback), ..settings.model },
        rules,
        boundary: project::repository_root(root).or(outermost.map(PathBuf::as_path)).unwrap_or(root),
        excluded_files: &excluded_files,
    };
    // A few models take a hundred times as long as the rest, so each is a task of its own.
    let examined: Vec<_> =
        models.par_iter().with_max_len(1).map(|id| run.examine(*id, crate::edit::MacroEdits::All)).collect();
    let mut reports: Vec<ModelReport> = examined.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
    // The macros of a model that the baseline lists are no more to be edited than the model.
    excluded.extend(baseline.iter().flat_map(|baseline| baseline.models_in(&project)));
    run.agree_on_macros(&mut reports, &excluded)?;
    // Other callers of a macro are fixed with it, but are not to be run or given tests.
    if options.trial {
        let selected: FxHashSet<&ModelId> = models.iter().collect();
        reports.retain(|model| selected.contains(&model.id));
    }
    reports.par_iter_mut().try_for_each(|model| {
        baseline.iter().try_for_each(|baseline| baseline.hide_in(model, &run))?;
        origins::trace(model, &project);
        Ok::<_, Error>(())
    })?;
    if reports.iter().any(|model| model.fix.is_some()) {
        options.formatter.iter().try_for_each(|formatter| run.format(formatter, &mut reports))?;
        seen.links.add(&project);
    }
    report.models.extend(reports);
    if is_last {
        std::mem::forget(upstreams);
        std::mem::forget(project);
    }
    Ok(())
}

fn mentions_incremental(project: &Project, models: &[ModelId]) -> bool {
    let macros = project.macros.files.iter().filter(|file| file.owner == Ok(0)).map(|file| &*file.source);
    let mut texts = project
        .properties
        .files()
        .chain(macros)
        .map(|file| file.text.as_str())
        .chain(models.iter().map(|id| project.model(*id).text()));
    !models.is_empty()
        && (project.root().manifest["models"].to_string().contains("incremental")
            || texts.any(|text| text.contains("incremental")))
}

impl Run<'_> {
    /// Why a file must not be written, if it must not.
    fn outside(&self, path: &Path) -> Option<String> {
        let real = path.ancestors().find_map(|existing| existing.canonicalize().ok())?;
        (!real.starts_with(self.boundary)).then(|| format!("`{}` is outside `{}`", shown(&real), shown(self.boundary)))
    }
}
