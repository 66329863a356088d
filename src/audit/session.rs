//! The nodes that `audit` and `repair` run: one for each model, whose code is the model's full refresh.

use super::downstream::reached;
use super::plan::{Plan, Since};
use crate::dbt::{Access, Inheritance, Invocation, Manifest, ParsedNode, Reach, Results, Traits, Workspace};
use crate::error::Result;
use crate::model::Config;
use crate::run::{ModelReport, Options};
use serde_json::json;

const MACROS: [&str; 2] =
    [include_str!("../../transforms/audit/auditing.sql"), include_str!("../../transforms/audit/repairing.sql")];
const TAG: &str = "dbt_idem_audit";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Audit,
    /// The audit's queries are listed, and not sent.
    ListQueries,
    PlanRepair,
    Repair,
}

pub struct Job {
    /// The name of its node, and dbt's id of the model.
    pub node: String,
    pub unique_id: String,
    pub plan: Plan,
    pub traits: Option<Traits>,
}

/// A temporary project that dbt has parsed, and in which nothing has run yet.
pub struct Session<'i> {
    pub workspace: Workspace<'i>,
    pub manifest: Manifest,
    purpose: Purpose,
    /// One for each model of the report, or why it has none.
    jobs: Vec<std::result::Result<Job, String>>,
}

impl<'i> Session<'i> {
    pub fn prepare(options: &Options, invocation: &'i Invocation, since: &Since, purpose: Purpose) -> Result<Self> {
        let access = if purpose == Purpose::Repair { Access::Mend } else { Access::Read };
        let workspace = Workspace::open(options, invocation, access, &MACROS)?;
        let manifest = workspace.dbt.parse()?;
        let reach = Reach::new(&workspace, &manifest);
        let job = |(place, model): (usize, &ModelReport)| {
            let original = manifest.model(&workspace.project, &workspace.mirror.path_of(&model.source.path));
            let original = original.ok_or("it is disabled on this target")?;
            if !original.is_materialized("incremental") {
                return Err("it is not incremental on this target".to_owned());
            }
            let traits = Traits::of(&workspace.project, model).and_then(|traits| match traits.computed_part() {
                Some(_) => Err("only a run knows its key".to_owned()),
                None => Ok(traits),
            });
            let mut plan = Plan::new(original, traits.as_ref(), since);
            match reach.check(model, [original]) {
                Ok(names) => plan.shows_query = !names.may_give_secrets(invocation),
                Err(reason) => (plan.limit, plan.inputs) = (Some(reason), Vec::new()),
            }
            reach.check_overrides(access, None)?;
            plan.dry_run = purpose == Purpose::ListQueries;
            (plan.repairs, plan.applies) =
                (matches!(purpose, Purpose::PlanRepair | Purpose::Repair), access == Access::Mend);
            // What is written must be the full refresh's own rows.
            plan.slice_days = plan.slice_days.filter(|_| !plan.repairs);
            let node = format!("{}{place}", workspace.prefix);
            Ok(Job { node, unique_id: original.unique_id.clone(), plan, traits: traits.ok() })
        };
        let jobs = workspace.report.models.iter().enumerate().map(job).collect();
        Ok(Self { workspace, manifest, purpose, jobs })
    }

    pub fn jobs(&self) -> impl Iterator<Item = (&ModelReport, &std::result::Result<Job, String>)> {
        self.workspace.report.models.iter().zip(&self.jobs)
    }

    /// Leaves out each job for which `objection` has a reason.
    pub fn refuse(&mut self, objection: impl Fn(&Workspace, &ModelReport, &Job, &ParsedNode) -> Option<String>) {
        for (model, job) in self.workspace.report.models.iter().zip(&mut self.jobs) {
            let of = |job: &Job| objection(&self.workspace, model, job, self.manifest.nodes.get(&job.unique_id)?);
            if let Some(reason) = job.as_ref().ok().and_then(of) {
                *job = Err(reason);
            }
        }
    }

    pub fn run(&self) -> Result<Results> {
        let jobs = || self.jobs().filter_map(|(model, job)| Some((model, job.as_ref().ok()?)));
        // An audit goes on past a model that fails. A repair waits for those upstream.
        let is_ordered = self.purpose == Purpose::Repair;
        let below: Vec<_> =
            jobs().filter(|_| is_ordered).map(|(_, job)| (job, reached(&self.manifest, &job.unique_id))).collect();
        for (model, job) in jobs() {
            let upstream = below.iter().filter(|(_, reached)| reached.contains(&*job.unique_id));
            let waits: String = upstream.map(|(other, _)| format!("{{% do ref('{}') %}}", other.node)).collect();
            let config = json!({"materialized": "dbt_idem_audit", "tags": [TAG], "full_refresh": true, "meta": {"dbt_idem_plan": job.plan}});
            let unknown = Config::default();
            let inheritance = Inheritance::of(
                &self.workspace.project,
                model.id,
                job.traits.as_ref().map_or(&unknown, |traits| &traits.config),
            );
            self.workspace.mirror.add_models(&match job.plan.limit {
                Some(_) => inheritance.other(&job.node, "select 1", config),
                None => inheritance.copy(&job.node, &format!("{}\n{waits}", model.source.text), config),
            })?;
        }
        let doing = match self.purpose {
            Purpose::ListQueries => "Reading the tables' columns",
            Purpose::Audit | Purpose::PlanRepair => "Comparing tables",
            Purpose::Repair => "Repairing tables",
        };
        match jobs().count() {
            0 => Ok(Results::default()),
            nodes => self.workspace.dbt.run(doing, None, &[TAG.to_owned()], &[], nodes),
        }
    }
}
