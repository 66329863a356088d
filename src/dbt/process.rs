//! Runs the user's dbt on the temporary project, and passes Ctrl-C on to it.

use super::{Disclosure, Manifest};
use crate::error::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

/// How the user runs dbt.
pub struct Invocation {
    pub command: String,
    pub target: String,
    pub profile: Option<String>,
    pub profiles_dir: Option<PathBuf>,
    pub vars: Option<String>,
    pub threads: Option<u16>,
    /// It shows no progress.
    pub is_quiet: bool,
}

#[derive(Clone, Debug)]
pub enum Failure {
    /// The guard stopped it, for this reason.
    Refused(String),
    Error(String),
}

/// What a run's nodes said, and why they failed, by their names. A node that dbt skipped is in neither.
#[derive(Default)]
pub struct Results {
    said: FxHashMap<String, Vec<(String, Json)>>,
    pub failures: FxHashMap<String, Failure>,
}

impl Results {
    /// What a node gave to `dbt_idem_say` under this kind, in order.
    pub fn said<'r>(&'r self, node: &str, kind: &'r str) -> impl Iterator<Item = &'r Json> + use<'r> {
        self.said.get(node).into_iter().flatten().filter(move |(of, _)| of == kind).map(|(_, value)| value)
    }

    pub fn first<T: DeserializeOwned>(&self, node: &str, kind: &str) -> Option<T> {
        T::deserialize(self.said(node, kind).next()?).ok()
    }

    pub fn extend(&mut self, other: Self) {
        self.said.extend(other.said);
        self.failures.extend(other.failures);
    }

    fn of_any_node<'r>(&'r self, kind: &'r str) -> impl Iterator<Item = &'r Json> {
        self.said.keys().flat_map(move |node| self.said(node, kind))
    }
}

/// Settings in the environment that would change what a run builds, or hide what it says.
const OVERRIDDEN: [&str; 10] = [
    "EMPTY",
    "SAMPLE",
    "FULL_REFRESH",
    "WARN_ERROR",
    "WARN_ERROR_OPTIONS",
    "QUIET",
    "LOG_LEVEL",
    "SELECTOR",
    "RESOURCE_TYPES",
    "EXCLUDE_RESOURCE_TYPES",
];
/// How `transforms/dbt/guard.sql` starts a line of the log, and an error.
const SAYS: &str = "dbt-idem {";
const REFUSES: &str = "dbt-idem refuses: ";

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// The process group of the dbt that an interruption should stop, or zero.
static STOPPABLE: AtomicU32 = AtomicU32::new(0);

pub struct Dbt<'d> {
    invocation: &'d Invocation,
    /// The user's project. dbt starts there, so that it finds the profile and the paths in it.
    home: PathBuf,
    project: PathBuf,
    pub disclosure: Disclosure,
    /// dbt calls macros of the project's own as it builds, so the guard admits only statements that it knows.
    pub(super) has_overrides: Cell<bool>,
    is_dbt_2: Cell<bool>,
    has_built: Cell<bool>,
    created_schemas: RefCell<Vec<Json>>,
}

/// What a finished dbt said.
#[derive(Default)]
struct Said {
    is_success: bool,
    errors: Vec<String>,
    results: Results,
}

/// From now on Ctrl-C stops dbt, and leaves this process to clean up.
pub fn catch_interruptions() -> Result<()> {
    let on_signal = || {
        IS_INTERRUPTED.store(true, SeqCst);
        stop(STOPPABLE.load(SeqCst));
    };
    ctrlc::set_handler(on_signal).map_err(|error| Error::new(format!("cannot catch Ctrl-C: {error}")))
}

impl<'d> Dbt<'d> {
    pub(super) fn new(invocation: &'d Invocation, home: &Path, project: &Path, disclosure: Disclosure) -> Self {
        let (has_overrides, is_dbt_2, has_built, created_schemas) = Default::default();
        let (home, project) = (home.to_owned(), project.to_owned());
        Self { invocation, home, project, disclosure, has_overrides, is_dbt_2, has_built, created_schemas }
    }

    /// Those that did not exist before, each with its `database` and its `schema`.
    pub fn created_schemas(&self) -> Vec<Json> {
        self.created_schemas.borrow().clone()
    }

    pub fn has_built(&self) -> bool {
        self.has_built.get()
    }

    pub fn parse(&self) -> Result<Manifest> {
        let said = self.call(self.command("parse"), "Parsing the project", 0, true)?;
        if !said.is_success {
            return Err(said.error("parse the project"));
        }
        let manifest: Manifest = self.artifact("manifest.json")?;
        manifest.require_no_hooks().map(|()| manifest.with_children())
    }

    /// Runs the nodes that have one of the tags, but none of `idle`. `stage` is what `dbt_idem_stage()` gives.
    /// With none, it is a full refresh, for the Jinja that asks dbt's flags and not `is_incremental()`.
    pub fn run(
        &self,
        doing: &'static str,
        stage: Option<u8>,
        tags: &[String],
        idle: &[String],
        nodes: usize,
    ) -> Result<Results> {
        let mut command = self.command("run");
        match stage {
            Some(stage) => command.env("DBT_IDEM_STAGE", stage.to_string()),
            None => command.arg("--full-refresh"),
        };
        command.args(["--no-fail-fast", "--select"]);
        command.args(tags.iter().map(|tag| format!("tag:{tag}")));
        command.args(idle.iter().flat_map(|tag| ["--exclude".to_owned(), format!("tag:{tag}")]));
        command.args(self.invocation.threads.iter().flat_map(|threads| ["--threads".to_owned(), threads.to_string()]));
        _ = std::fs::remove_file(self.project.join("target/run_results.json"));
        let mut said = self.call(command, doing, nodes, true)?;
        let written: Json = self.artifact("run_results.json").map_err(|_| said.error("run"))?;
        let results = crate::project::yaml::list(&written["results"]);
        if results.is_empty() && !said.is_success {
            return Err(said.error("run"));
        }
        for result in results.iter().filter(|result| result["status"] == "error") {
            let text = |key: &str| result[key].as_str().unwrap_or_default();
            let failure = match text("message").split_once(REFUSES) {
                Some((_, reason)) => Failure::Refused(reason.lines().next().unwrap_or_default().trim().to_owned()),
                None if text("message").is_empty() => Failure::Error(said.cause().to_owned()),
                None => Failure::Error(self.disclosure.cause(text("message"))),
            };
            said.results.failures.insert(text("unique_id").rsplit('.').next().unwrap_or_default().to_owned(), failure);
        }
        Ok(said.results)
    }

    /// Runs an operation to its end, even after Ctrl-C, and gives the tables that it dropped.
    pub fn drop_tables(&self, operation: &str, arguments: &Json) -> Result<Vec<String>> {
        let mut command = self.command("run-operation");
        command.args([operation, "--args", &arguments.to_string()]);
        let said = self.call(
            command,
            if arguments["dry_run"] == true { "Listing scratch tables" } else { "Dropping scratch tables" },
            0,
            false,
        )?;
        // A schema that the warehouse will not drop is no failure: something else may be in it by now.
        if !said.is_success && said.results.of_any_node("done").next().is_none() {
            return Err(said.error("drop them"));
        }
        let dropped = said.results.of_any_node("dropped").filter_map(Json::as_str);
        Ok(dropped.map(|table| self.disclosure.without_environment(table)).collect())
    }

    fn artifact<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let failed = |cause: String| {
            Error::new(format!("`{}` wrote no readable {name}: {cause}", self.invocation.command))
                .with_help("--dbt must run dbt Core 1.5 or later, where it can see this machine's temporary folder")
        };
        let bytes = std::fs::read(self.project.join("target").join(name)).map_err(|error| failed(error.to_string()))?;
        serde_json::from_slice(&bytes).map_err(|error| failed(self.disclosure.cause(&error.to_string())))
    }

    fn command(&self, verb: &str) -> Command {
        let Invocation { command: line, target, profile, profiles_dir, vars, .. } = self.invocation;
        let mut words = if Path::new(line).is_file() { vec![&**line] } else { line.split_whitespace().collect() };
        let program = Path::new(if words.is_empty() { "" } else { words.remove(0) });
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let program = if program.components().count() > 1 { absolute(program) } else { program.into() };
        // As a shell would run a wrapper that has no `#!` line.
        let is_bare_script = cfg!(unix) && program.is_absolute() && is_bare_script(&program);
        let mut command = Command::new(if is_bare_script { Path::new("sh") } else { &program });
        command.args(is_bare_script.then_some(&program));
        command.args(words).args([verb, "--target", target, "--log-format", "json", "--write-json"]);
        command.arg("--project-dir").arg(&self.project).current_dir(&self.home);
        command.arg("--target-path").arg(self.project.join("target")).arg("--log-path").arg(self.project.join("logs"));
        command.args(["--log-level", "info", "--no-send-anonymous-usage-stats"]);
        // The log holds SQL and errors whole. dbt 1 and 2 spell "none" differently, and the first call shows which it is.
        if verb != "parse" {
            command.args(["--log-level-file", if self.is_dbt_2.get() { "off" } else { "none" }]);
        }
        command.args(profile.iter().flat_map(|profile| ["--profile", profile]));
        command.args(vars.iter().flat_map(|vars| ["--vars", vars]));
        if let Some(folder) = profiles_dir {
            command.arg("--profiles-dir").arg(absolute(folder));
        }
        command.env("DBT_IDEM_HAS_OVERRIDES", if self.has_overrides.get() { "yes" } else { "" });
        for name in OVERRIDDEN {
            command.env_remove(format!("DBT_{name}")).env_remove(format!("DBT_ENGINE_{name}"));
        }
        command
    }

    fn call(&self, mut command: Command, doing: &'static str, nodes: usize, is_stoppable: bool) -> Result<Said> {
        let check_interrupted = || match is_stoppable && IS_INTERRUPTED.load(SeqCst) {
            true => Err(Error::new("interrupted")),
            false => Ok(()),
        };
        check_interrupted()?;
        let cannot_run = |error: std::io::Error| {
            Error::new(format!("cannot run `{}`: {error}", self.invocation.command))
                .with_help("install dbt with your warehouse's adapter, or name the command with --dbt")
        };
        let (reader, writer) = std::io::pipe().map_err(cannot_run)?;
        command.stdin(Stdio::null()).stdout(writer.try_clone().map_err(cannot_run)?).stderr(writer);
        // In a group of its own, dbt gets one interruption, from here, and none while it drops tables.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().map_err(cannot_run)?;
        // It holds the pipe open.
        drop(command);
        STOPPABLE.store(if is_stoppable { child.id() } else { 0 }, SeqCst);

        let progress = self.progress(doing, nodes);
        let mut said = Said::default();
        let mut last_plain = None;
        for line in BufReader::new(reader).split(b'\n').map_while(std::result::Result::ok) {
            let Ok(event) = serde_json::from_slice::<Json>(&line) else {
                last_plain =
                    Some(String::from_utf8_lossy(&line).into_owned()).filter(|_| !line.is_empty()).or(last_plain);
                continue;
            };
            let info = |key: &str| event["info"][key].as_str().unwrap_or_default();
            let told = || serde_json::from_str::<Json>(&info("msg")[SAYS.len() - 1..]).unwrap_or_default();
            match info("name") {
                "MainReportVersion" => self.is_dbt_2.set(!info("msg").contains("=1.")),
                "LogStartLine" => self.has_built.set(true),
                "LogModelResult" | "SkippingDetails" => progress.inc(1),
                _ if info("level") == "error" => said.errors.push(self.disclosure.cause(info("msg"))),
                _ if info("msg").starts_with(SAYS) => {
                    let mut told = told();
                    let [node, kind] = ["node", "kind"].map(|key| crate::project::yaml::text(&told[key]));
                    said.results.said.entry(node).or_default().push((kind, told["value"].take()));
                }
                _ => {}
            }
        }
        self.created_schemas.borrow_mut().extend(said.results.of_any_node("schema").cloned());
        said.errors.extend(last_plain.map(|line| self.disclosure.cause(&line)));
        said.is_success = child.wait().is_ok_and(|status| status.success());
        STOPPABLE.store(0, SeqCst);
        progress.finish_and_clear();
        check_interrupted().map(|()| said)
    }

    /// A bar on a terminal, and a line in a log.
    fn progress(&self, doing: &'static str, nodes: usize) -> ProgressBar {
        if self.invocation.is_quiet {
            return ProgressBar::hidden();
        }
        let template = if nodes == 0 { "{spinner} {msg}" } else { "{spinner} {msg} {bar:30} {pos}/{len} {elapsed}" };
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(nodes as u64).with_style(style).with_message(doing);
        match bar.is_hidden() {
            true => _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{doing}...\n").as_bytes()),
            false => bar.enable_steady_tick(std::time::Duration::from_millis(120)),
        }
        bar
    }
}

fn is_bare_script(program: &Path) -> bool {
    let mut start = [0; 64];
    let length = std::fs::File::open(program).and_then(|mut file| file.read(&mut start)).unwrap_or(0);
    length > 0 && !start.starts_with(b"#!") && !start[..length].contains(&0)
}

/// Interrupts a process group, so that dbt cancels its queries. On Windows the console does that.
fn stop(group: u32) {
    if group != 0 {
        #[cfg(unix)]
        {
            use nix::sys::signal::{Signal, killpg};
            _ = killpg(nix::unistd::Pid::from_raw(group.cast_signed()), Signal::SIGINT);
        }
    }
}

impl Said {
    fn cause(&self) -> &str {
        self.errors.iter().find(|cause| !cause.is_empty()).map_or("it gave no reason", String::as_str)
    }

    fn error(&self, task: &str) -> Error {
        let cause = self.cause();
        let lower = cause.to_lowercase();
        Error::new(format!("dbt could not {task}: {cause}")).with_help(match () {
            () if lower.contains("dbt deps") => "run `dbt deps`",
            () if lower.contains("profile") => "check --target, --profile and --profiles-dir against your profiles.yml",
            () => "check that `dbt debug` and `dbt parse` pass with the same target",
        })
    }
}
