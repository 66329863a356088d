//! Runs the user's `git`, which has their credentials, keys and hooks.

use super::Repository;
use crate::error::{Error, Result};
use regex::Regex;
use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Output, Stdio};

impl Repository {
    pub(super) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.current_dir(&self.root).args(arguments);
        command
    }

    /// What a command that must succeed prints.
    pub(super) fn ask(&self, arguments: &[&str], input: &str) -> Result<String> {
        Ok(self.printed(arguments, input)?.trim().to_owned())
    }

    /// The same for a command that lists files with `-z`.
    pub(super) fn names(&self, arguments: &[&str]) -> Result<BTreeSet<String>> {
        Ok(self.printed(arguments, "")?.split_terminator('\0').map(str::to_owned).collect())
    }

    fn printed(&self, arguments: &[&str], input: &str) -> Result<String> {
        let output = run(&mut self.command(arguments), input)?;
        let verb = arguments.iter().find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or(&"");
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(Error::new(format!("`git {verb}` failed: {}", complaint(&output.stderr)))),
        }
    }
}

pub(super) fn run(git: &mut Command, input: &str) -> Result<Output> {
    let child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let output = child.and_then(|mut child| {
        // A git that fails before it reads says why.
        _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        child.wait_with_output()
    });
    output.map_err(|error| Error::new(format!("cannot run git: {error}")).with_help("install git"))
}

/// What git said, without the credentials that a URL may hold.
pub(super) fn complaint(stderr: &[u8]) -> String {
    let credentials = Regex::new(r"://[^/\s]*@").expect("the pattern is valid");
    credentials.replace_all(String::from_utf8_lossy(stderr).trim(), "://").replace('\n', "\n  ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_token_in_a_url_is_not_repeated() {
        let said = super::complaint(b"fatal: could not read Password for 'https://s3cr@t@example.com'\n");
        assert_eq!(said, "fatal: could not read Password for 'https://example.com'");
    }
}
