//! The command line. Each command is a file with its arguments and a `run`.

mod audit;
mod check;
mod dbt;
mod explain;
mod fix;
mod interactive;
mod migrate;
mod output;
mod repair;
mod shared;
mod suggest;
mod unit_tests;
mod verify;

use crate::error::Result;
use crate::limits;
use clap::{CommandFactory, Parser, Subcommand};
use output::Output;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  dbt-idem fix --dry-run                   Print the safe fixes as a diff
  dbt-idem fix --select tag:hourly         Write them, for some models
  dbt-idem check --warehouse snowflake     List the errors and warnings
  dbt-idem explain orders                  Show a model's facts and their evidence

Exit status: 0 done, 1 something was found, 2 the command could not do its job.";

/// Make dbt incremental models idempotent.
#[derive(Parser)]
#[command(name = "dbt-idem", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    Fix(fix::Arguments),
    Check(check::Arguments),
    Explain(explain::Arguments),
    Migrate(migrate::Arguments),
    Suggest(suggest::Arguments),
    Audit(audit::Arguments),
    Repair(repair::Arguments),
    Verify(verify::Arguments),
    UnitTests(unit_tests::Arguments),
    /// Print a shell's completion script
    Completions {
        shell: clap_complete::Shell,
    },
}

/// How a command that did its job ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Done = 0,
    Found = 1,
    /// It did a part of its job, and has said what it could not do.
    Failed = 2,
}

pub fn main() -> ExitCode {
    let Cli { command, output } = Cli::parse();
    // A panic in one model is reported as that model's problem.
    if !output.verbose {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads =
        rayon::ThreadPoolBuilder::new().num_threads(cores.min(limits::THREADS)).stack_size(limits::STACK_BYTES).build();
    let status = match threads {
        Ok(threads) => {
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| threads.install(|| run(command, &output))))
                .unwrap_or_else(|_| {
                    Err(crate::error::Error::new("dbt-idem failed, which is a bug")
                        .with_help("please report it, with what --verbose prints"))
                })
        }
        Err(error) => Err(crate::error::Error::new(format!("cannot start threads: {error}"))),
    };
    let status = status.unwrap_or_else(|error| {
        output.error(&error);
        Status::Failed
    });
    ExitCode::from(status as u8)
}

fn run(command: Command, output: &Output) -> Result<Status> {
    match command {
        Command::Fix(arguments) => fix::run(arguments, output),
        Command::Check(arguments) => check::run(arguments, output),
        Command::Explain(arguments) => explain::run(arguments, output),
        Command::Suggest(arguments) => suggest::run(arguments, output),
        Command::Audit(arguments) => audit::run(arguments, output),
        Command::Repair(arguments) => repair::run(arguments, output),
        Command::Verify(arguments) => verify::run(arguments, output),
        Command::UnitTests(arguments) => unit_tests::run(arguments, output),
        Command::Migrate(arguments) => migrate::run(arguments, output),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "dbt-idem", &mut script);
            output.exact(&String::from_utf8_lossy(&script)).map(|()| Status::Done)
        }
    }
}
