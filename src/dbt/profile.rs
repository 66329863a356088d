//! The user's `profiles.yml`, which names the warehouse of the target. Nothing in it is ever shown.

use super::Invocation;
use crate::project::{self, Warehouse, yaml};
use std::path::{Path, PathBuf};

fn variable(name: &str) -> Option<String> {
    ["DBT_ENGINE_", "DBT_"].iter().find_map(|start| std::env::var(format!("{start}{name}")).ok())
}

pub fn text(invocation: &Invocation, root: &Path) -> Option<String> {
    let folder = invocation.profiles_dir.clone().or_else(|| Some(root.join(variable("PROFILES_DIR")?)));
    let folder = folder.or_else(|| root.join("profiles.yml").is_file().then(|| root.to_owned()));
    std::fs::read_to_string(folder.or_else(|| Some(std::env::home_dir()?.join(".dbt")))?.join("profiles.yml")).ok()
}

/// Nothing if the profile does not name a known adapter plainly. dbt reports what is wrong with a profile.
pub fn warehouse_of(invocation: &Invocation, paths: &[PathBuf]) -> Option<&'static Warehouse> {
    let root = project::discover(paths).ok()?.pop()?.root;
    let own = || Some(yaml::text(&yaml::read(&root.join("dbt_project.yml")).ok()?["profile"]));
    let name = invocation.profile.clone().or_else(|| variable("PROFILE")).or_else(own)?;
    let profiles = yaml::parse(text(invocation, &root)?.trim_start_matches(crate::source::BOM)).ok()?;
    Warehouse::named(profiles[name]["outputs"][&invocation.target]["type"].as_str()?).ok()
}
