//! The warehouse of the target that is verified, which need not be that of the profile's other targets.

use super::Invocation;
use crate::project::{self, Warehouse, yaml};
use std::path::PathBuf;

/// Nothing if the profile does not name a known adapter plainly. dbt reports what is wrong with a profile.
pub fn warehouse_of(invocation: &Invocation, paths: &[PathBuf]) -> Option<&'static Warehouse> {
    let root = project::discover(paths).ok()?.pop()?.root;
    let variable =
        |name: &str| ["DBT_ENGINE_", "DBT_"].iter().find_map(|start| std::env::var(format!("{start}{name}")).ok());
    let own = || Some(yaml::text(&yaml::read(&root.join("dbt_project.yml")).ok()?["profile"]));
    let name = invocation.profile.clone().or_else(|| variable("PROFILE")).or_else(own)?;
    let folder = invocation.profiles_dir.clone().or_else(|| Some(root.join(variable("PROFILES_DIR")?)));
    let folder = folder.or_else(|| root.join("profiles.yml").is_file().then(|| root.clone()));
    let profiles =
        yaml::read(&folder.or_else(|| Some(std::env::home_dir()?.join(".dbt")))?.join("profiles.yml")).ok()?;
    Warehouse::named(profiles[name]["outputs"][&invocation.target]["type"].as_str()?).ok()
}
