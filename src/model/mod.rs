//! Evaluates a model as dbt would, once as a full refresh and once as an incremental run, and resolves its config.

mod config;
mod context;
mod graph;
mod hooks;
mod relation;
mod select;

pub use crate::jinja::readable;
pub use config::{Config, Strategy};
pub use graph::{Node, nodes};
pub use hooks::{Hook, hooks, hooks_of};
pub use relation::{Placeholder, Relation};
pub use select::{Candidates, Copied, Selector};

use crate::jinja::{self, FileId, Site, Template, Text};
use crate::project::{MacroFile, ModelId, Project, Warehouse};
use context::Context;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// As `dbt parse` runs it, to collect its config.
    Parse,
    FullRefresh,
    Incremental,
}

/// A model, and what it is evaluated against.
#[derive(Clone, Copy)]
pub struct Model<'p> {
    pub project: &'p Project,
    pub id: ModelId,
    pub warehouse: &'static Warehouse,
    /// Edited macro files, which replace those of the project.
    pub edited_macros: &'p [(FileId, MacroFile)],
    /// The conditions in the YAML that configures it go the less likely way.
    pub flips_yaml: bool,
}

/// What one evaluation gave.
#[derive(Clone, Default)]
pub struct Evaluation {
    pub sql: Text,
    /// What it sent to `run_query` and `statement`, in order.
    pub queries: Vec<Text>,
    pub sites: Vec<Site>,
    /// The labels of unknown values whose truth it asked.
    pub tested: Vec<Rc<str>>,
    /// The models that it named in `ref`.
    pub refs: Vec<ModelId>,
    /// The keys that it read from its own config.
    pub config_keys_read: Vec<String>,
    pub asks_is_incremental: bool,
    /// It used `is_incremental` as a value.
    pub leaves_is_incremental_uncalled: bool,
}

/// A model's config, and its full refresh if collecting the config gave that too.
pub struct Configured {
    pub config: Config,
    pub is_enabled: bool,
    pub parsed: Evaluation,
    pub is_full_refresh: bool,
}

impl<'p> Model<'p> {
    pub fn new(project: &'p Project, id: ModelId, warehouse: &'static Warehouse) -> Self {
        Self { project, id, warehouse, edited_macros: &[], flips_yaml: false }
    }

    /// Lays the model's `config()` calls over what it inherits.
    pub fn configure(
        self,
        template: &Template,
        inherited: Config,
        flipped: &[Site],
    ) -> Result<Configured, jinja::Error> {
        let mut context = Context::new(self, Mode::Parse, &inherited);
        let outcome = jinja::evaluate(template, &mut context, flipped)?;
        let (calls, is_full_refresh) = (std::mem::take(&mut context.config_calls), !context.depends_on_parsing);
        let is_switchable = context.enabled_by_default_var;
        let parsed = context.finish(outcome);
        let config = inherited.with_calls(self, calls);
        // Whoever installs a package chooses its vars, so a model that they can switch on counts.
        let is_package = self.project.root().manifest.get("profile").is_none() && !self.project.is_lone_file;
        let is_enabled = config.is_enabled() || is_package && is_switchable;
        Ok(Configured { config, is_enabled, parsed, is_full_refresh })
    }

    /// The model as its file has it. Nothing if that cannot be evaluated.
    pub fn as_saved(self) -> Option<(Template, Configured)> {
        let file = self.project.model(self.id);
        let template = Template::parse(file.text()).ok().filter(|_| !file.is_python())?;
        let configured = self.configure(&template, self.inherited_config().ok()?, &[]).ok()?;
        Some((template, configured))
    }

    /// What it gives under the likely outcomes of its conditions, and then with each of the first few the other way.
    pub fn variants(self, template: &Template, config: &Config, mode: Mode) -> Result<Vec<Evaluation>, jinja::Error> {
        const MOST_FLIPPED: usize = 8;
        let likely = self.evaluate(template, config, mode, &[])?;
        let sites = likely.sites.iter().take(MOST_FLIPPED);
        let others: Vec<_> = sites.filter_map(|site| self.evaluate(template, config, mode, &[*site]).ok()).collect();
        Ok(std::iter::once(likely).chain(others).collect())
    }

    pub fn evaluate(
        self,
        template: &Template,
        config: &Config,
        mode: Mode,
        flipped: &[Site],
    ) -> Result<Evaluation, jinja::Error> {
        let mut context = Context::new(self, mode, config);
        let outcome = jinja::evaluate(template, &mut context, flipped)?;
        Ok(context.finish(outcome))
    }
}
