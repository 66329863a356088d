//! Standard output and standard error.

use super::Status;
use crate::error::{Error, Result};
use crate::report::{self, BAD, BOLD, WARNING};
use crate::run::{self, Report};
use regex::Regex;
use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Print results and errors, and no summary
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Name every model in the summary
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

/// A reader that has seen enough, such as `head`, is no error.
fn finish(mut stream: impl Write, text: &str) -> Result<()> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Text for people in which a CI runner finds no command, even after a line break in a file's name.
fn inert(text: &str) -> Cow<'_, str> {
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"((?:^|[\r\n])(?:[^\S\n]|\x1b\[[0-9;]*m)*:)(:)|(##)(\[|vso\[)").expect("valid"));
    if text.contains("::") || text.contains("##") { COMMAND.replace_all(text, "$1$3 $2$4") } else { text.into() }
}

impl Output {
    fn is_coloured(&self) -> bool {
        anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
    }

    /// A result for people, with its styles where the terminal shows them.
    pub fn styled(&self, text: &str) -> Result<()> {
        match self.is_coloured() {
            true => finish(anstream::stdout().lock(), &inert(text)),
            false => self.exact(&anstream::adapter::strip_str(&inert(text)).to_string()),
        }
    }

    /// A result for programs, byte for byte.
    pub fn exact(&self, text: &str) -> Result<()> {
        finish(io::stdout().lock(), text)
    }

    /// The diff of the fixes. Without colour it is exact, for `git apply`.
    pub fn diff(&self, report: &Report) -> Result<()> {
        let diff = report::diff(&run::changes(report.fixes())?, self.is_coloured());
        if self.is_coloured() { self.styled(&diff) } else { self.exact(&diff) }
    }

    /// A summary or a progress note, on standard error.
    pub fn note(&self, text: &str) {
        if !self.quiet {
            _ = finish(anstream::stderr().lock(), &inert(text));
        }
    }

    /// Also with --quiet.
    pub fn warn(&self, warnings: &[String]) {
        for warning in warnings {
            _ = finish(anstream::stderr().lock(), &inert(&format!("{WARNING}warning{WARNING:#}: {warning}\n")));
        }
    }

    pub fn note_wait(&self, wait: Duration) {
        self.note(&format!("Waiting {:.0} s for the forge's rate limit.\n", wait.as_secs_f32()));
    }

    /// Says what a command could not do. The status is `otherwise` if it did all.
    pub(super) fn conclude(&self, errors: &[Error], otherwise: Status) -> Status {
        errors.iter().for_each(|error| self.error(error));
        if errors.is_empty() { otherwise } else { Status::Failed }
    }

    pub fn error(&self, error: &Error) {
        let help = error.help.as_ref().map_or(String::new(), |help| format!("  {BOLD}help:{BOLD:#} {help}\n"));
        _ = finish(anstream::stderr().lock(), &inert(&format!("{BAD}error:{BAD:#} {error}\n{help}")));
    }
}
