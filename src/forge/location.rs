//! Finds the forge, its API and the repository from a remote's URL, and the token that is meant for it.

use super::http::{Address, agent};
use crate::error::{Error, Result};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub enum Kind {
    GitHub,
    GitLab,
    Gitea,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::GitHub => "GitHub",
            Self::GitLab => "GitLab",
            Self::Gitea => "Gitea",
        }
    }

    fn api_path(self) -> &'static str {
        match self {
            Self::GitHub => "/api/v3",
            Self::GitLab => "/api/v4",
            Self::Gitea => "/api/v1",
        }
    }

    /// The forge that a host is named after.
    fn named_in(host: &str) -> Option<Self> {
        host.split(['.', '-', ':']).find_map(|label| match label {
            "github" | "ghe" => Some(Self::GitHub),
            "gitlab" => Some(Self::GitLab),
            "gitea" | "forgejo" | "codeberg" => Some(Self::Gitea),
            _ => None,
        })
    }

    /// Asks a server what it is, with no token.
    fn asked_of(origin: &str) -> Option<Self> {
        let agent = agent(origin, Duration::from_secs(10));
        let mut version = agent.get(format!("{origin}/api/v1/version")).call().ok()?;
        let body: serde_json::Value = version.body_mut().read_json().unwrap_or_default();
        // A Gitea that demands a login refuses, with a link to its API's description.
        if body["version"].is_string() || body["url"].as_str().is_some_and(|url| url.ends_with("/api/swagger")) {
            return Some(Self::Gitea);
        }
        let signs = [(Self::GitHub, "meta", "x-github-request-id"), (Self::GitLab, "version", "x-gitlab-meta")];
        signs.into_iter().find_map(|(kind, path, header)| {
            let answer = agent.get(format!("{origin}{}/{path}", kind.api_path())).call().ok()?;
            answer.headers().contains_key(header).then_some(kind)
        })
    }
}

/// What the user says of the forge. The rest comes from the remote.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Forge")]
pub struct Given {
    /// The kind of forge [default: detected]
    #[arg(long = "forge", value_enum, value_name = "KIND")]
    pub kind: Option<Kind>,
    /// The root of its API, such as https://git.example.com/api/v4 [default: detected]
    #[arg(long = "api-url", value_name = "URL")]
    pub api: Option<String>,
    /// The repository there [default: detected]
    #[arg(long = "repo", value_name = "OWNER/NAME")]
    pub repository: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub kind: Kind,
    /// With no slash at its end.
    pub api: String,
    /// `owner/name`, or GitLab's `group/subgroup/name`.
    pub repository: String,
    /// The user named the API, so a token need not be kept from it.
    is_api_given: bool,
}

impl Location {
    /// A host whose name does not tell its kind is asked. No error quotes the URL, which may hold a password.
    pub fn find(remote_url: Option<&str>, given: &Given) -> Result<Self> {
        let missing = |what: &str, flag: &str| {
            Error::new(format!("cannot tell {what} from the git remote")).with_help(format!("pass {flag}"))
        };
        let remote = remote_url.and_then(Address::parse);
        let named = match given.api.as_deref().map(|url| (url.starts_with("http"), Address::parse(url))) {
            None => None,
            Some((true, Some(address))) => Some(address),
            Some(_) => return Err(Error::new("--api-url: expected a URL that starts with https:// or http://")),
        };
        let server = named.as_ref().or(remote.as_ref());
        let server = server.ok_or_else(|| missing("the forge's address", "--api-url, --forge and --repo"))?;
        let named_api =
            named.as_ref().map(|api| format!("{}/{}", api.origin, api.path).trim_end_matches('/').to_owned());
        let by_path = |api: &String| {
            [Kind::GitHub, Kind::GitLab, Kind::Gitea].into_iter().find(|kind| api.ends_with(kind.api_path()))
        };
        let kind = (given.kind.or_else(|| named_api.as_ref().and_then(by_path)))
            .or_else(|| Kind::named_in(&server.host))
            .or_else(|| Kind::asked_of(&server.origin))
            .ok_or_else(|| missing(&format!("which forge {} is", server.host), "--forge github, gitlab or gitea"))?;

        // Gitea may be served from a folder. GitLab's groups nest, so there all of the path is the repository.
        let path = remote.as_ref().map_or("", |remote| &remote.path);
        let cut = path.rmatch_indices('/').nth(1).filter(|_| kind != Kind::GitLab);
        let (folder, in_remote) =
            cut.map_or((String::new(), path), |(at, _)| (format!("/{}", &path[..at]), &path[at + 1..]));
        let repository = given.repository.as_deref().unwrap_or(in_remote).trim_matches('/');
        let is_name = |part: &str| !matches!(part, "" | "." | "..");
        if !repository.split('/').all(is_name) || kind != Kind::GitLab && repository.split('/').count() != 2 {
            return Err(missing("the repository", "--repo OWNER/NAME"));
        }
        let api = named_api.unwrap_or_else(|| match server.origin.strip_prefix("https://") {
            Some(host) if kind == Kind::GitHub && is_githubs_own(host) => format!("https://api.{host}"),
            _ => format!("{}{folder}{}", server.origin, kind.api_path()),
        });
        Ok(Self { kind, api, repository: repository.to_owned(), is_api_given: named.is_some() })
    }

    /// The path in the API of something of the repository's, such as `/pulls`.
    pub fn path(&self, rest: &str) -> String {
        match self.kind {
            Kind::GitLab => format!("/projects/{}{rest}", encoded(&self.repository)),
            _ => format!("/repos/{}{rest}", encoded(&self.repository).replace("%2F", "/")),
        }
    }

    /// The variables that may hold a token for this host. One for github.com is not tried on another server.
    fn token_variables(&self) -> Vec<&'static str> {
        let is_own = Address::parse(&self.api).is_some_and(|api| is_githubs_own(&api.host));
        let is_running_here = std::env::var("GITHUB_API_URL").is_ok_and(|url| url.trim_end_matches('/') == self.api);
        let mut names = match self.kind {
            Kind::GitHub if is_own || self.is_api_given => vec!["GITHUB_TOKEN", "GH_TOKEN"],
            Kind::GitHub => Vec::new(),
            Kind::GitLab => vec!["GITLAB_TOKEN"],
            Kind::Gitea => vec!["GITEA_TOKEN"],
        };
        if self.kind == Kind::GitHub && !is_own {
            names.insert(0, "GH_ENTERPRISE_TOKEN");
        }
        names.extend((is_running_here && !names.contains(&"GITHUB_TOKEN")).then_some("GITHUB_TOKEN"));
        names
    }

    /// The token in the environment.
    pub fn token(&self) -> Result<String> {
        let names = self.token_variables();
        let value = |name: &&str| Some(std::env::var(name).ok()?.trim().to_owned()).filter(|token| !token.is_empty());
        names.iter().find_map(value).ok_or_else(|| {
            Error::new(format!("no token for {} at {}", self.kind.name(), self.api))
                .with_help(format!("set {} to a token that may write pull requests", names.join(" or ")))
        })
    }
}

fn is_githubs_own(host: &str) -> bool {
    matches!(host, "github.com" | "api.github.com") || host.ends_with(".ghe.com")
}

/// Text as one part of a URL's path, or as a value in its query.
pub fn encoded(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(url: &str) -> Location {
        Location::find(Some(url), &Given::default()).unwrap()
    }

    #[test]
    fn remotes_give_the_api_and_the_repository() {
        for (url, expected) in [
            ("git@github.com:acme/dbt.git", "https://api.github.com/repos/acme/dbt"),
            ("ssh://git@ssh.github.com:443/acme/dbt", "https://api.github.com/repos/acme/dbt"),
            ("https://me:secret@GitHub.com/acme/dbt/", "https://api.github.com/repos/acme/dbt"),
            ("https://acme.ghe.com/acme/dbt", "https://api.acme.ghe.com/repos/acme/dbt"),
            ("https://github.example.com:8443/a/b", "https://github.example.com:8443/api/v3/repos/a/b"),
            ("ssh://git@gitlab.example.com:2222/a/b/c.git", "https://gitlab.example.com/api/v4/projects/a%2Fb%2Fc"),
            ("http://gitea.example.com/git/a/b.git", "http://gitea.example.com/git/api/v1/repos/a/b"),
        ] {
            let location = found(url);
            assert_eq!(format!("{}{}", location.api, location.path("")), expected);
        }
    }

    #[test]
    fn a_token_for_github_com_stays_there() {
        assert_eq!(found("git@github.com:a/b").token_variables(), ["GITHUB_TOKEN", "GH_TOKEN"]);
        assert_eq!(found("git@github.com.example.com:a/b").token_variables(), ["GH_ENTERPRISE_TOKEN"]);
    }

    #[test]
    fn an_unusable_remote_is_not_quoted() {
        for url in ["/srv/secret.git", "https://me:secret/x@github.com/a/b", "https://secret@github.com/a"] {
            let error = Location::find(Some(url), &Given::default()).unwrap_err();
            assert!(!format!("{error:?}").contains("secret"), "{error:?}");
        }
    }
}
