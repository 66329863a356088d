//! Runs work in the warehouse with the user's own dbt, for `verify`, `audit` and `repair`.
//!
//! The project is copied to a temporary folder without its hooks, and the work is added there as dbt nodes, which say
//! what they find through dbt's log. Three things keep a project's Jinja from writing: `reads` is the allow-list of SQL,
//! `transforms/dbt/guard.sql` applies it to each statement as it is sent, and `reach` refuses Jinja that could send SQL
//! another way. `disclosure` decides what is shown of an error.

mod disclosure;
mod manifest;
mod mirror;
mod node;
mod overrides;
mod privacy;
mod process;
mod profile;
mod reach;
mod reads;
mod traits;

pub use disclosure::Disclosure;
pub use manifest::{Manifest, Node as ParsedNode};
pub use mirror::Mirror;
pub use node::{Inheritance, literal};
pub use process::{Dbt, Failure, Invocation, Results};
pub use reach::Reach;
pub use traits::{Grain, Mark, Traits};

use crate::error::{Error, Result};
use crate::project::{Project, Warehouse};
use crate::run::{self, Options, Report};
use reads::Reads;
use std::hash::{BuildHasher, RandomState};

/// What the nodes may do to the warehouse.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Read,
    /// Their materializations build tables whose names hold the run's prefix.
    Scratch,
    /// dbt-idem's own SQL changes the live tables, and a project's Jinja only reads.
    Mend,
}

/// A project's incremental models, and a temporary copy of it to which nodes can be added.
pub struct Workspace<'i> {
    pub report: Report,
    pub project: Project,
    pub warehouse: &'static Warehouse,
    /// How the name of each added node starts, in this run alone.
    pub prefix: String,
    pub mirror: Mirror,
    pub dbt: Dbt<'i>,
    reads: Reads,
}

impl<'i> Workspace<'i> {
    /// `macros` are those that the added nodes call.
    pub fn open(options: &Options, invocation: &'i Invocation, access: Access, macros: &[&str]) -> Result<Self> {
        let mut options = Options { trial: true, writes: access == Access::Mend, ..options.clone() };
        if options.warehouses.is_empty() {
            options.warehouses.extend(profile::warehouse_of(invocation, &options.paths));
        }
        let report = run::examine(&options)?;
        let (root, warehouse) = sole_project(&report)?;
        let project = Project::load(&root, options.variables.clone())?;
        let prefix = format!("dbt_idem_{:06x}_", RandomState::new().hash_one(std::process::id()) & 0xff_ffff);
        let reads = Reads::new(warehouse.lexicon);

        process::catch_interruptions()?;
        let mirror = Mirror::of(&project)?;
        let settings = serde_json::json!({"access": access, "prefix": prefix, "reads": reads.patterns(), "arrival": traits::ARRIVAL});
        let settings =
            format!("{{% macro dbt_idem_settings() %}}{{{{ return({}) }}}}{{% endmacro %}}\n", literal(&settings));
        let shared = [
            &*settings,
            include_str!("../../transforms/dbt/guard.sql"),
            include_str!("../../transforms/dbt/inputs.sql"),
            include_str!("../../transforms/dbt/rows.sql"),
        ];
        mirror.add_macros(&[&shared, macros].concat().concat())?;
        let given = format!("{} {}", invocation.target, invocation.profile.as_deref().unwrap_or_default());
        let disclosure = Disclosure::new(&project, &given, &profile::text(invocation, &root).unwrap_or_default());
        let dbt = Dbt::new(invocation, &root, mirror.root(), disclosure);
        Ok(Self { report, project, warehouse, prefix, mirror, dbt, reads })
    }
}

fn sole_project(report: &Report) -> Result<(std::path::PathBuf, &'static Warehouse)> {
    let Some(first) = report.models.first() else {
        return Err(Error::new("none of the selected models is incremental"));
    };
    if report.models.iter().any(|model| model.project != first.project) {
        return Err(Error::new("the models are in several dbt projects").with_help("give the folder of one project"));
    }
    match first.project.join("dbt_project.yml").is_file() {
        true => Ok((first.project.clone(), Warehouse::named(first.warehouse.split(',').next().unwrap_or_default())?)),
        false => Err(Error::in_file(&first.source.path, "dbt cannot run a model that is in no project")),
    }
}
