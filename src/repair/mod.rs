//! Mends live tables in place. It runs `audit`'s nodes, which go on to `transforms/audit/repairing.sql`.

mod text;

pub use text::text;

use crate::audit::{Counted, Job, Session, reached};
use crate::dbt::{Failure, Grain, ParsedNode, Results, Workspace};
use crate::plan::Severity;
use crate::project::RowsOfAKey;
use crate::run::ModelReport;
use serde::Deserialize;
use std::collections::BTreeSet;

/// No change of the model cures these, and a repair does.
const BEYOND_FIXING: [&str; 2] = ["missed-updates", "missed-deletes"];
const NOT_GRAIN: &str = "its key is only assumed to name one row, and different rows of one time share it; add the \
                         column that tells them apart to `unique_key`, or set `key_is_grain: true` if any one of them will do";

pub enum State {
    Right,
    Planned,
    /// With the wrong rows that a second comparison found.
    Repaired(u64),
    Refused(String),
    Failed(String),
}

#[derive(Deserialize)]
pub struct Backup {
    table: String,
    backup: String,
    stage: String,
    columns: String,
}

pub struct Repair {
    pub name: String,
    pub state: State,
    counted: Option<Counted>,
    statements: Vec<String>,
    /// It was made, or may have been.
    backup: Option<Backup>,
    /// An earlier repair left its stage behind.
    was_unfinished: bool,
}

/// The repairs, upstream first, and what to run afterwards or instead.
pub struct Repairs {
    pub models: Vec<Repair>,
    /// The tables downstream that keep what they read before the repair.
    to_rebuild: Vec<String>,
    /// The models for which a full refresh does the same, downstream too.
    refreshable: Vec<String>,
}

/// Why a model's table must be left alone.
pub fn objection(workspace: &Workspace, model: &ModelReport, job: &Job, original: &ParsedNode) -> Option<String> {
    let harmful = model.findings.iter().filter(|finding| finding.severity != Severity::Note);
    let rules: BTreeSet<_> =
        harmful.map(|finding| finding.rule.name()).filter(|rule| !BEYOND_FIXING.contains(rule)).collect();
    if !rules.is_empty() {
        let rules = Vec::from_iter(rules).join(", ");
        return Some(format!("it is not fixed yet ({rules}), so its next runs would make the table wrong again"));
    }
    let (Some(traits), None) = (&job.traits, &job.plan.limit) else { return job.plan.limit.clone() };
    let seen = model.observed.as_ref().and_then(|seen| seen.key.as_ref());
    let is_shared = seen.is_some_and(|key| key.rows_of_a_key == RowsOfAKey::Different);
    match &traits.divergence {
        Some(why) => Some(format!("its table may be meant to differ from a full refresh: {why}")),
        None if is_shared && matches!(job.plan.grain, Grain::Assumed | Grain::Unknown) => Some(NOT_GRAIN.to_owned()),
        None => workspace.check_privacy(model.id, traits, original).err(),
    }
}

impl Repair {
    fn of(session: &Session, name: &str, job: &Result<Job, String>, results: &Results) -> Self {
        let node = job.as_ref().map_or("", |job| &job.node);
        let shown = |text: &str| session.workspace.dbt.disclosure.without_environment(text);
        let has = |kind| results.said(node, kind).next().is_some();
        let counted = results.first::<Counted>(node, "counted");
        let state = match (job, results.failures.get(node), results.first(node, "skipped")) {
            (Err(reason), ..) => State::Refused(reason.clone()),
            (_, Some(Failure::Refused(reason)), _) if !has("backup") => State::Refused(reason.clone()),
            (_, Some(Failure::Refused(cause) | Failure::Error(cause)), _) => State::Failed(cause.clone()),
            (.., Some(reason)) => State::Refused(reason),
            _ if counted.is_none() => State::Refused("a repair upstream of it failed".to_owned()),
            _ if has("tied") => State::Refused(NOT_GRAIN.to_owned()),
            _ if let Some(left) = results.first::<Counted>(node, "left") => State::Repaired(left.mendable()),
            _ if has("sql") => State::Planned,
            _ => State::Right,
        };
        let backup = results.first::<Backup>(node, "backup").filter(|_| has("applied") || has("backed_up"));
        Self {
            name: name.to_owned(),
            state,
            counted,
            statements: results.said(node, "sql").filter_map(|sql| sql.as_str()).map(shown).collect(),
            backup: backup.map(|made| Backup {
                table: shown(&made.table),
                backup: shown(&made.backup),
                stage: shown(&made.stage),
                ..made
            }),
            was_unfinished: has("unfinished"),
        }
    }

    /// The table holds nothing that its query does not give.
    fn is_reproducible(&self, job: &Job) -> bool {
        let is_whole = |counted: &Counted| counted.since.is_none() && counted.lost() + counted.historical() == 0;
        matches!(self.state, State::Right | State::Planned)
            && !job.plan.keeps_history
            && self.counted.as_ref().is_some_and(is_whole)
    }
}

pub fn judge<'s>(session: &'s Session, results: &Results) -> Repairs {
    let manifest = &session.manifest;
    let with_reach = |(model, job): (&ModelReport, &'s Result<Job, String>)| {
        let repair = Repair::of(session, &model.name, job, results);
        let job: Option<&Job> = job.as_ref().ok();
        (repair, job, job.map(|job| reached(manifest, &job.unique_id)).unwrap_or_default())
    };
    let mut all: Vec<_> = session.jobs().map(with_reach).collect();
    // A model reaches all that those downstream of it do, and more.
    all.sort_by_key(|(.., reached)| std::cmp::Reverse(reached.len()));

    let reproducible: BTreeSet<&str> = all
        .iter()
        .filter_map(|(repair, job, _)| job.filter(|job| repair.is_reproducible(job)))
        .map(|job| &*job.unique_id)
        .collect();
    let loses_nothing = |id: &&str| {
        reproducible.contains(id) || manifest.nodes.get(*id).is_none_or(|node| !node.is_materialized("incremental"))
    };
    let planned = all.iter().filter(|(repair, ..)| matches!(repair.state, State::Planned));
    let refreshable = planned.filter(|(_, job, reached)| {
        job.iter().map(|job| &*job.unique_id).chain(reached.iter().copied()).all(|id| loses_nothing(&id))
    });
    let refreshable = refreshable.map(|(repair, ..)| repair.name.clone()).collect();
    let changed = all.iter().filter(|(repair, ..)| matches!(repair.state, State::Repaired(_)));
    let below = changed.flat_map(|(.., reached)| reached).filter_map(|id| manifest.nodes.get(*id));
    let tables: BTreeSet<_> =
        below.filter(|node| node.is_materialized("table")).map(|node| node.name.clone()).collect();
    Repairs {
        models: all.into_iter().map(|(repair, ..)| repair).collect(),
        to_rebuild: Vec::from_iter(tables),
        refreshable,
    }
}
