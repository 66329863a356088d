//! Finds the live tables that are wrong, by comparing each with its model's full refresh inside the warehouse.
//!
//! dbt parses the temporary project once, which gives each table's name, and then runs one node for each model. The
//! node builds nothing: `transforms/audit/auditing.sql` sends its queries, and says the counts. `repair` runs the same nodes.

mod causes;
mod downstream;
mod facts;
mod html;
mod measured;
mod plan;
mod session;
mod text;

pub use causes::Cause;
pub use downstream::{Downstream, reached};
pub use facts::write_facts;
pub use html::html;
pub use measured::{Counted, Day, Lateness, Total};
pub use plan::Since;
pub use session::{Job, Purpose, Session};
pub use text::text;

use crate::dbt::{Failure, Results};
use crate::error::Error;
use crate::project::{Counts, ObservedKey};
use crate::run::ModelReport;
use serde::Serialize;

/// What was found of one table. `docs/auditing.md` describes each field.
#[derive(Default, Serialize)]
pub struct Audited {
    pub name: String,
    pub path: String,
    pub unique_key: Vec<String>,
    /// Nothing if it was not audited.
    #[serde(flatten)]
    pub counts: Option<Counts>,
    pub wrong: u64,
    pub pending: u64,
    pub historical: u64,
    pub future_rows: u64,
    pub since: Option<String>,
    /// Why only its own table was checked.
    pub limited: Option<String>,
    pub skipped: Option<String>,
    pub error: Option<String>,
    pub by_day: Vec<Day>,
    pub totals: Vec<Total>,
    pub key: Option<ObservedKey>,
    pub lateness: Option<Lateness>,
    pub causes: Vec<Cause>,
    pub notes: Vec<String>,
    pub downstream: Downstream,
}

impl Audited {
    fn of(session: &Session, model: &ModelReport, job: &Result<Job, String>, results: &Results) -> Self {
        let (name, path) = (model.name.clone(), crate::source::shown(&model.source.path));
        let mut audited = Self { name, path, unique_key: model.unique_key.clone(), ..Self::default() };
        let job = match job {
            Ok(job) => job,
            Err(reason) => return Self { skipped: Some(reason.clone()), ..audited },
        };
        audited.downstream = Downstream::of(&session.manifest, &job.unique_id);
        audited.skipped = results.first(&job.node, "skipped");
        match results.failures.get(&job.node) {
            Some(Failure::Refused(reason)) => audited.skipped = Some(reason.clone()),
            Some(Failure::Error(cause)) => audited.error = Some(cause.clone()),
            None => {}
        }
        match results.first::<Counted>(&job.node, "counted") {
            Some(counted) => audited.fill(&counted, job, results),
            None if audited.skipped.is_none() => _ = audited.error.get_or_insert("dbt did not run it".to_owned()),
            None => {}
        }
        audited.causes = causes::of(model, &audited);
        audited
    }

    fn fill(&mut self, counted: &Counted, job: &Job, results: &Results) {
        let keeps_history = job.plan.keeps_history;
        let counts = counted.counts();
        self.counts = Some(counts);
        self.wrong = counted.mendable() + if keeps_history { 0 } else { counted.lost() };
        (self.pending, self.historical, self.future_rows) = (counted.pending(), counted.historical(), counted.future());
        (self.since, self.limited) = (counted.since.clone().filter(|_| counted.limit.is_none()), counted.limit.clone());
        (self.by_day, self.totals) = (counted.by_day(keeps_history), counted.totals());
        self.key = counted.key(&job.plan.key, results.first(&job.node, "differing").unwrap_or_default());
        let of_inputs = results.said(&job.node, "late").filter_map(Lateness::of);
        self.lateness = of_inputs.max_by_key(|lateness| lateness.minutes);
        self.notes = text::notes(self, counted, job);
    }
}

/// The worst come first.
pub fn judge(session: &Session, results: &Results) -> Vec<Audited> {
    let mut models: Vec<Audited> =
        session.jobs().map(|(model, job)| Audited::of(session, model, job, results)).collect();
    models.sort_by_key(|model| (std::cmp::Reverse(model.wrong), model.counts.is_none()));
    models
}

/// What kept a model from being audited.
pub fn errors(models: &[Audited]) -> Vec<Error> {
    let failed = |model: &Audited| {
        let error = Error::new(format!("the audit of `{}` failed: {}", model.name, model.error.as_ref()?));
        Some(error.with_help("check that the tables which it reads are built, and that this role can read them"))
    };
    let errors: Vec<Error> = models.iter().filter_map(failed).collect();
    match errors.is_empty() && models.iter().all(|model| model.counts.is_none()) {
        true => vec![Error::new("no table could be audited").with_help("the report gives the reason for each model")],
        false => errors,
    }
}

pub fn json(models: &[Audited]) -> String {
    format!("{:#}\n", serde_json::json!({"version": 1, "models": models}))
}
