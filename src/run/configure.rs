//! Whether a model is incremental, and the settings that hold for it.

use super::Run;
use super::examine::Stop;
use crate::error::Result;
use crate::facts::Problem;
use crate::jinja::{Template, named_argument};
use crate::model::{Configured, Model, Placeholder};
use crate::plan::RuleSet;
use crate::project::ModelSettings;

impl Run<'_> {
    /// The model's config on one warehouse, if it is an incremental model there.
    pub(super) fn configure(
        &self,
        model: Model,
        text: &str,
        template: &std::result::Result<Template, crate::jinja::Error>,
    ) -> std::result::Result<Configured, Stop> {
        let inherited = model.inherited_config();
        let may_be_incremental =
            text.contains("incremental") || inherited.as_ref().is_ok_and(|config| config.is_incremental());
        let is_off = inherited.as_ref().is_ok_and(|config| !config.is_enabled());
        let failed = |problem: Problem| {
            if may_be_incremental && !is_off { Stop::Unanalysed(problem) } else { Stop::NotIncremental }
        };
        if self.project.model(model.id).is_python() {
            return Err(failed(Problem::new("it is a Python model")));
        }
        let inherited = inherited.map_err(|error| failed(Problem::new(error.message)))?;
        let configured = template
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|template| model.configure(template, inherited, &[]))
            .map_err(|error| failed(error.into()))?;
        let config = &configured.config;
        let stray = || {
            Placeholder::all_in(&configured.parsed.sql.string)
                .find(|hole| matches!(hole, Placeholder::MissingMacro(_)))
                .filter(|_| config.text("materialized").is_empty())
        };
        let cause = match config.doubt("materialized").or_else(|| config.doubt("**")).or_else(stray) {
            _ if !configured.is_enabled => return Err(Stop::NotIncremental),
            _ if config.is_incremental() => return Ok(configured),
            Some(_) if !configured.parsed.asks_is_incremental && !text.contains("is_incremental") => {
                return Err(Stop::NotIncremental);
            }
            Some(Placeholder::Environment(name)) => {
                format!("its materialization comes from the environment variable `{name}`; set it to one of dbt's own")
            }
            Some(Placeholder::MissingMacro(name)) => {
                format!("its config may come from the macro `{name}`, which is not in the checkout; run `dbt deps`")
            }
            Some(_) => format!(
                "its materialization comes from `{}`; give the value with --vars",
                crate::model::readable(config.text("materialized"))
            ),
            None => return Err(Stop::NotIncremental),
        };
        Err(Problem {
            cause,
            offset: named_argument(text, "config", |name| name == "materialized").map(|found| found.name.start),
        }
        .into())
    }

    pub(super) fn settings_of(&self, configured: &Configured, text: &str) -> Result<(ModelSettings, RuleSet)> {
        let mut settings = self.settings.clone();
        let in_meta = |error: crate::error::Error| crate::error::Error {
            message: format!("in meta.dbt_idem: {}", error.message),
            ..error
        };
        configured
            .config
            .settings
            .iter()
            .try_for_each(|(meta, of_one_model)| settings.overlay(meta, *of_one_model))
            .map_err(in_meta)?;
        let rules = self.rules.without(RuleSet::named(&settings.ignore_rules).map_err(in_meta)?);
        Ok((settings, rules.without(super::suppressions::suppressed(text)?)))
    }
}
