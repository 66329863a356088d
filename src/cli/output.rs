//! Standard output and standard error.

use crate::error::{Error, Result};
use crate::report::{BAD, BOLD};
use std::io::{self, Write};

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

impl Output {
    pub fn is_coloured(&self) -> bool {
        anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
    }

    /// A result for people, with its styles where the terminal shows them.
    pub fn styled(&self, text: &str) -> Result<()> {
        match self.is_coloured() {
            true => finish(anstream::stdout().lock(), text),
            false => self.exact(&anstream::adapter::strip_str(text).to_string()),
        }
    }

    /// A result for programs, byte for byte.
    pub fn exact(&self, text: &str) -> Result<()> {
        finish(io::stdout().lock(), text)
    }

    /// A summary or a progress note, on standard error.
    pub fn note(&self, text: &str) {
        if !self.quiet {
            _ = finish(anstream::stderr().lock(), text);
        }
    }

    pub fn error(&self, error: &Error) {
        let help = error.help.as_ref().map_or(String::new(), |help| format!("  {BOLD}help:{BOLD:#} {help}\n"));
        _ = finish(anstream::stderr().lock(), &format!("{BAD}error:{BAD:#} {error}\n{help}"));
    }
}
