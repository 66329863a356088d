//! Failures that stop a command, each with a remedy.

use std::path::Path;

/// The tool could not do its job: exit status 2.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub help: Option<String>,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None }
    }

    pub fn in_file(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self::new(format!("{}: {cause}", crate::source::shown(path)))
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// A name that is none of `choices`, with the nearest one.
    pub fn unknown(what: &str, name: &str, choices: &[&str]) -> Self {
        let listed = format!("the choices are: {}", choices.join(", "));
        Self::new(format!("unknown {what} `{name}`")).with_help(match nearest(name, choices.iter().copied()) {
            Some(nearest) => format!("did you mean `{nearest}`? {listed}"),
            None => listed,
        })
    }

    /// The same error, said of a file.
    pub fn within(self, path: &Path) -> Self {
        Self { help: self.help, ..Self::in_file(path, self.message) }
    }
}

/// The choice that `name` is most likely a misspelling of.
pub fn nearest<'c>(name: &str, choices: impl Iterator<Item = &'c str>) -> Option<&'c str> {
    let scored = choices.map(|choice| (strsim::jaro_winkler(name, choice), choice)).filter(|(score, _)| *score > 0.75);
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}
