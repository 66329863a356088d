//! A temporary folder in which to run the binary.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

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

    /// Runs in a folder of the sandbox, with none of the user's variables or profiles.
    pub fn run_in(&self, folder: &str, arguments: &[&str]) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dbt-idem"));
        command.args(arguments).current_dir(self.path(folder)).env_clear().env("HOME", self.path("home"));
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { status: output.status.code().expect("no signal ends it"), stdout, stderr }
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.run_in(".", arguments)
    }
}

impl Ran {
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
