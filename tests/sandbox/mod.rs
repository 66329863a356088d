//! A temporary folder in which to run the binary.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A model with two warnings and a note, all with safe fixes.
pub const ORDERS: &str = "\
{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}

select id, amount, updated_at -- in €
from {{ source('raw', 'orders') }}
{% if is_incremental() %}
where updated_at > (select max(updated_at) from {{ this }})
{% endif %}
";

pub struct Sandbox(tempfile::TempDir);

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// The folder is a repository, so that no settings are found above it.
    pub fn new<'f>(files: impl IntoIterator<Item = (&'f str, &'f str)>) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        git2::Repository::init(sandbox.0.path()).unwrap();
        files.into_iter().for_each(|(path, text)| sandbox.write(path, text));
        sandbox
    }

    /// A project on DuckDB with a copy of [`ORDERS`] at each path.
    pub fn with_models(paths: &[&str]) -> Self {
        let project = [("dbt_project.yml", "name: shop\nprofile: shop\n"), ("dbt-idem.yml", "warehouse: duckdb\n")];
        Self::new(project.into_iter().chain(paths.iter().map(|path| (*path, ORDERS))))
    }

    /// What a git command that must succeed prints. Its words are parted by spaces.
    #[track_caller]
    pub fn git(&self, words: &str) -> String {
        let mut git = Command::new("git");
        git.args(words.split(' ')).current_dir(self.path(".")).env("GIT_CONFIG_GLOBAL", self.path("home/git"));
        Ran::of(&mut git).exits(0).stdout
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), content).unwrap();
    }

    /// The text of every file, by path.
    pub fn files(&self) -> BTreeMap<String, String> {
        let mut walk = ignore::WalkBuilder::new(self.0.path());
        let entries = walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git").build();
        let read = |path: &Path| {
            let name = path.strip_prefix(self.0.path()).unwrap().to_string_lossy().replace('\\', "/");
            (name, String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned())
        };
        entries.flatten().filter(|entry| entry.path().is_file()).map(|entry| read(entry.path())).collect()
    }

    /// Commits all files.
    pub fn commit(&self) {
        let git = git2::Repository::open(self.0.path()).unwrap();
        let mut config = git.config().unwrap().open_level(git2::ConfigLevel::Local).unwrap();
        config.set_str("user.name", "Test").and_then(|()| config.set_str("user.email", "test@example.com")).unwrap();
        let (mut index, author) = (git.index().unwrap(), git.signature().unwrap());
        index.add_all(["*"], git2::IndexAddOption::DEFAULT, None).and_then(|()| index.write()).unwrap();
        let tree = git.find_tree(index.write_tree().unwrap()).unwrap();
        let parent = git.head().and_then(|head| head.peel_to_commit()).ok();
        git.commit(Some("HEAD"), &author, &author, "Change", &tree, &Vec::from_iter(&parent)).unwrap();
    }

    /// The binary in a folder of the sandbox, with none of the user's variables or profiles.
    pub fn command(&self, folder: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dbt-idem"));
        command.args(arguments).current_dir(self.path(folder)).env_clear().env("HOME", self.path("home"));
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    pub fn run_in(&self, folder: &str, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(folder, arguments))
    }

    pub fn run_with(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Ran {
        Ran::of(self.command(".", arguments).envs(variables.iter().copied()))
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.run_in(".", arguments)
    }
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().expect("no signal ends it"), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    /// The models of a JSON report.
    #[track_caller]
    pub fn models(&self) -> Vec<serde_json::Value> {
        let report: serde_json::Value = serde_json::from_str(&self.stdout).expect(&self.stderr);
        report["models"].as_array().unwrap().clone()
    }
}
