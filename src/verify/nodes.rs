//! The dbt nodes that check one model. `transforms/verify/` has the macros that they call.
//!
//! | Table    | First run                            | Second run               |
//! |----------|--------------------------------------|--------------------------|
//! | full     | a full refresh                       |                          |
//! | rerun    | a copy of `full`                     | incremental              |
//! | replay   | a full refresh with rows withheld    | incremental, on all rows |
//! | empty    | the columns of `full`, and no row    | incremental              |
//! | takeover | a copy of the original's `full`      | the fixed model          |

use super::Check;
use crate::dbt::{Grain, Inheritance, Traits, literal};
use crate::model::{Strategy, readable};
use crate::project::Project;
use crate::run::ModelReport;
use serde_json::{Value as Json, json};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Original,
    Fixed,
}

impl Version {
    pub fn tag(self, stage: u8) -> String {
        format!("dbt_idem_{}_{stage}", if self == Self::Fixed { "fixed" } else { "original" })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A plain table.
    Table,
    /// The model, with its own config.
    Copy,
    /// A copy that only the first run builds.
    Snapshot,
    Check,
}

pub struct Node {
    pub name: String,
    pub version: Version,
    kind: Kind,
    body: String,
}

impl Node {
    pub fn runs_in(&self, stage: u8) -> bool {
        match self.kind {
            Kind::Table | Kind::Snapshot => stage == 1,
            Kind::Copy => true,
            Kind::Check => stage == 2,
        }
    }
}

pub struct Scratch {
    /// Starts the name of each node, and is a tag of each.
    id: String,
    label: String,
    pub traits: Traits,
    inheritance: Inheritance,
    /// The fix adds a hook that fills a new key.
    backfills: bool,
    /// Its keys cannot be made of the environment.
    pub shows_keys: bool,
    pub nodes: Vec<Node>,
    /// The checks that cannot be made, and why.
    pub skipped: Vec<(Check, String)>,
}

impl Scratch {
    /// `fixed` is the model's text after its fix. Gives the reason if the model cannot be run at all.
    pub fn new(
        project: &Project,
        model: &ModelReport,
        fixed: Option<&str>,
        id: &str,
        since: Option<&str>,
    ) -> Result<Self, String> {
        let traits = Traits::of(project, model)?;
        if traits.strategy == Strategy::Microbatch {
            return Err("it is a microbatch model, whose batches dbt replaces whole".to_owned());
        }
        traits.obstacle.clone().map_or(Ok(()), Err)?;
        if let (Some(_), Err(reason)) = (since, &traits.inputs) {
            return Err(format!("--since cannot bound its input: {reason}"));
        }
        if since.is_some() && traits.is_time == Some(false) {
            return Err("--since cannot bound its input: its watermark is not a time".to_owned());
        }
        let inputs = literal(&json!(traits.inputs.as_deref().unwrap_or_default()));
        let builder = Builder { model, inputs, since: json!(since.unwrap_or("")) };
        let mut scratch = Self {
            id: id.to_owned(),
            label: model.name.to_lowercase().chars().filter(char::is_ascii_alphanumeric).take(14).collect(),
            inheritance: Inheritance::of(project, model.id, &traits.config),
            backfills: model.fix.as_ref().is_some_and(|fix| fix.new_column.is_some()),
            shows_keys: false,
            nodes: Vec::new(),
            skipped: impossible_checks(&traits),
            traits,
        };
        builder.add_version(&mut scratch, Version::Original, &model.source.text);
        if let Some(text) = fixed {
            builder.add_version(&mut scratch, Version::Fixed, text);
        }
        Ok(scratch)
    }

    pub fn name(&self, version: Version, role: &str) -> String {
        let parts = [&*self.id, &self.label, if version == Version::Fixed { "fix" } else { "" }, role];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_")
    }

    /// How the names of its nodes start, and those of no other model's.
    pub fn prefix(&self) -> String {
        format!("{}_", self.id)
    }

    pub fn has(&self, version: Version) -> bool {
        self.nodes.iter().any(|node| node.version == version)
    }

    fn reference(&self, version: Version, role: &str) -> String {
        format!("ref('{}')", self.name(version, role))
    }

    fn add(&mut self, version: Version, role: &str, kind: Kind, body: String) {
        self.nodes.push(Node { name: self.name(version, role), version, kind, body });
    }

    /// `call` gives the check's result. The tables are named outside it too, so that dbt sees them as it parses.
    fn add_check(&mut self, version: Version, role: &str, call: String) {
        let tables = call.match_indices("ref('dbt_idem_").filter_map(|(at, _)| call[at..].split_inclusive(')').next());
        let tables = tables.collect::<Vec<_>>().join(", ");
        let body = format!(
            "{{% do [{tables}] %}}{{% if execute %}}{{% do dbt_idem_say('result', {call}) %}}{{% endif %}}select 1"
        );
        self.add(version, &format!("check_{role}"), Kind::Check, body);
    }

    /// Each file, from the folder of scratch models.
    pub fn files(&self) -> Vec<(PathBuf, String)> {
        let files = |node: &Node| {
            let stages = [1, 2].into_iter().filter(|stage| node.runs_in(*stage));
            let mut tags: Vec<String> = stages.map(|stage| node.version.tag(stage)).chain([self.id.clone()]).collect();
            let backfills = self.backfills && node.name == self.name(Version::Fixed, "takeover");
            tags.extend(backfills.then(|| "dbt_idem_backfills".to_owned()));
            let config = |materialized: &str| json!({"materialized": materialized, "tags": tags});
            match node.kind {
                Kind::Copy | Kind::Snapshot => self.inheritance.copy(&node.name, &node.body, config("incremental")),
                Kind::Table => self.inheritance.other(&node.name, &node.body, config("table")),
                Kind::Check => self.inheritance.other(&node.name, &node.body, config("dbt_idem_check")),
            }
        };
        self.nodes.iter().flat_map(files).collect()
    }
}

struct Builder<'b> {
    model: &'b ModelReport,
    inputs: String,
    since: Json,
}

impl Builder<'_> {
    /// The model's text. `held` is Jinja for the table of values to withhold.
    fn copy(&self, text: &str, held: &str) -> String {
        let (text, Self { inputs, since, .. }) = (text.trim_start_matches(crate::source::BOM), self);
        format!(
            "{{% set dbt_idem_sql %}}{text}\n{{% endset %}}\
             {{{{ dbt_idem_restrict(dbt_idem_sql, {inputs}, {since}, {held}) }}}}"
        )
    }

    /// A copy whose first run takes its rows from another table.
    fn seeded_copy(&self, text: &str, table: &str, condition: &str) -> String {
        format!(
            "{{% do {table} %}}{{% if dbt_idem_stage() == 1 %}}select * from {{{{ {table} }}}} where {condition}\
             {{% else %}}{}{{% endif %}}",
            self.copy(text, "none")
        )
    }

    fn add_version(&self, scratch: &mut Scratch, version: Version, text: &str) {
        let (traits, original) = (&scratch.traits, Version::Original);
        let can = |check: Check| scratch.skipped.iter().all(|(skipped, _)| *skipped != check);
        let (can_key, can_rerun, can_replay) = (can(Check::Key), can(Check::Rerun), can(Check::Replay));
        let [rerun, full, replay, empty, takeover] =
            ["rerun", "full", "replay", "empty", "takeover"].map(|role| scratch.reference(version, role));
        let [marks, held, before] = ["marks", "held", "full"].map(|role| scratch.reference(original, role));
        // A column inside a part, as in `md5(email)`, is no key, and must not be shown.
        let is_part = |column: &&String| {
            traits.key.iter().any(|part| part.trim_matches(['"', '`', '[', ']']).eq_ignore_ascii_case(column))
        };
        let shown: Vec<String> = traits.key_columns.iter().filter(is_part).cloned().collect();
        let [key, parts, stamps] = [&shown, &traits.key, &traits.stamps].map(|names| json!(names));
        let watermarks: Json = traits.marks.iter().map(|mark| &*mark.name).collect();
        let minutes = traits.lateness.unwrap_or(0);
        let (matches_nulls, keeps_stamps) = (traits.matches_nulls, traits.keeps_stamps);
        // A late row with no key cannot be told from one that is loaded, so no fix reads it again.
        let keyless = if traits.key.len() == 1 { json!(traits.key_columns) } else { json!([]) };

        // No node reads one that the second run builds, but for its own check, so one failure hides no other result.
        scratch.add(version, "full", Kind::Snapshot, self.copy(text, "none"));
        scratch.add_check(version, "full", format!("dbt_idem_full({full}, {watermarks}, {minutes})"));
        if can_key {
            let is_rekeyed = version == Version::Fixed && self.model.fix.as_ref().is_some_and(|fix| fix.is_rekeyed);
            let new_key = format!("dbt_idem_key_of('{}')", scratch.name(version, "full"));
            let parts = if is_rekeyed { new_key } else { parts.to_string() };
            scratch.add_check(version, "key", format!("dbt_idem_key({full}, {parts}, {matches_nulls}, {stamps})"));
        }
        if can_rerun {
            scratch.add(version, "rerun", Kind::Copy, self.seeded_copy(text, &full, "1 = 1"));
            // Stamps count here, unless the settings say that new ones do no harm.
            let ignored = if keeps_stamps { json!([]) } else { stamps.clone() };
            scratch.add_check(version, "rerun", format!("dbt_idem_difference({rerun}, {full}, {key}, {ignored})"));
            scratch.add(version, "empty", Kind::Copy, self.seeded_copy(text, &full, "1 = 0"));
            let call = format!("dbt_idem_difference({empty}, {full}, {key}, {stamps}, {watermarks}, 'missing')");
            scratch.add_check(version, "empty", call);
        }
        if can_replay {
            if version == original {
                let Self { inputs, since, .. } = self;
                scratch.add(version, "marks", Kind::Table, format!("{{{{ dbt_idem_values({inputs}, {since}) }}}}"));
                scratch.add(version, "held", Kind::Table, format!("{{{{ dbt_idem_held({marks}, {minutes}) }}}}"));
            }
            let copy = self.copy(text, &format!("{held} if dbt_idem_stage() < 2 else none"));
            scratch.add(version, "replay", Kind::Copy, copy);
            let call = format!("dbt_idem_replay({replay}, {full}, {held}, {marks}, {key}, {stamps}, {keyless})");
            scratch.add_check(version, "replay", call);
        }
        if version == Version::Fixed {
            let parts = if can_key { parts } else { json!([]) };
            let call = format!("dbt_idem_keeps_rows({full}, {before}, {key}, {parts}, {stamps})");
            scratch.add_check(version, "keeps_rows", call);
        }
        if version == Version::Fixed && can_rerun {
            scratch.add(version, "takeover", Kind::Copy, self.seeded_copy(text, &before, "1 = 1"));
            let call = format!("dbt_idem_takeover({takeover}, {full}, {before}, {key}, {stamps})");
            scratch.add_check(version, "takeover", call);
        }
    }
}

fn impossible_checks(traits: &Traits) -> Vec<(Check, String)> {
    let key = match &traits.strategy {
        _ if traits.key.is_empty() => Some("it has no unique_key".to_owned()),
        strategy if !strategy.uses_key() => Some(format!("the strategy `{}` ignores the key", strategy.name())),
        Strategy::DeleteInsert if traits.grain == Grain::Groups => {
            Some("its key names groups of rows, which a run replaces whole".to_owned())
        }
        _ => traits.computed_part().map(|part| format!("only a run knows its key, `{}`", readable(part))),
    };
    let hook = traits.hook.as_ref().map(|effect| format!("it relies on a hook, and none runs: {effect}"));
    let clock =
        traits.is_clocked.then(|| "its watermark is the time of the run, which cannot be turned back".to_owned());
    let replay = hook.clone().or(clock).or(traits.inputs.clone().err());
    let of_runs = [Check::Rerun, Check::Empty, Check::Takeover].map(|check| (check, hook.clone()));
    let all = [(Check::Key, key), (Check::Replay, replay)].into_iter().chain(of_runs);
    all.filter_map(|(check, reason)| Some((check, reason?))).collect()
}
