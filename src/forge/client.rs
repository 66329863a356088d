//! A JSON client for one forge. Every request goes to its API's host, whatever a link or a redirect says.

use super::http::{Address, agent};
use super::retry::{self, LONGEST_WAIT, MOST_ATTEMPTS, Pace};
use super::{Kind, Location};
use crate::error::Error;
use serde_json::Value as Json;
use std::cell::RefCell;
use std::time::{Duration, Instant};
use ureq::http::{HeaderMap, Method, Request};

/// A request that did not succeed. It never holds the token.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// Nothing if no answer came.
    pub status: Option<u16>,
    pub message: String,
    /// The status is a rate limit's, and not a refusal.
    pub is_rate_limit: bool,
}

/// A server that links to a next page for ever must not keep a job running.
const MOST_PAGES: usize = 500;

type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    /// The server may have done what was asked, and may do better next time.
    pub fn is_uncertain(&self) -> bool {
        self.status.is_none_or(|status| status >= 500)
    }

    /// The token may not do this. Forges answer 404 for what a token may not see.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status, Some(401 | 403 | 404)) && !self.is_rate_limit
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let help = match failure.status {
            _ if failure.is_rate_limit => Some("run the command again when the rate limit has passed"),
            _ if failure.is_uncertain() => Some("run the command again; it repeats nothing that was done"),
            Some(401) => Some("the token is wrong or has expired"),
            Some(403 | 404) => Some("check the repository's name, and that the token may write its pull requests"),
            _ => None,
        };
        Self { message: failure.message, help: help.map(str::to_owned) }
    }
}

/// Paths are from the API's root; [`Location::path`] gives those of the repository.
pub struct Client<'c> {
    pub location: Location,
    token: String,
    agent: ureq::Agent,
    pace: RefCell<Pace>,
    on_wait: Box<dyn Fn(Duration) + 'c>,
}

impl<'c> Client<'c> {
    /// `on_wait` hears of each wait for a rate limit, before it starts.
    pub fn new(location: Location, token: String, on_wait: impl Fn(Duration) + 'c) -> Self {
        let agent = agent(&location.api, Duration::from_secs(60));
        Self { location, token, agent, pace: RefCell::default(), on_wait: Box::new(on_wait) }
    }

    pub fn get(&self, path: &str) -> Result<Json> {
        Ok(self.repeat(&Method::GET, path, None)?.0)
    }

    /// The items of all pages.
    pub fn list(&self, path: &str) -> Result<Vec<Json>> {
        let size = if self.location.kind == Kind::Gitea { "limit=50" } else { "per_page=100" };
        let (path, query) =
            path.split_once('?').map_or((path, String::new()), |(path, query)| (path, format!("{query}&")));
        let (mut items, mut queries) = (Vec::new(), vec![format!("{query}{size}")]);
        loop {
            let (page, headers) = self.repeat(&Method::GET, &format!("{path}?{}", queries[queries.len() - 1]), None)?;
            match page {
                Json::Array(page) => items.extend(page),
                Json::Null => {}
                _ => return Err(self.failure(&Method::GET, path, Some(200), "the answer is not a list")),
            }
            match next_query(&headers) {
                Some(_) if queries.len() == MOST_PAGES => {
                    let cause = format!("the list is longer than the limit of {MOST_PAGES} pages");
                    return Err(self.failure(&Method::GET, path, Some(200), &cause));
                }
                Some(next) if !queries.contains(&next) => queries.push(next),
                _ => return Ok(items),
            }
        }
    }

    /// Posts, and after an uncertain failure posts again only if `find` does not find what was to be made.
    pub fn create(&self, path: &str, body: &Json, find: impl Fn() -> Result<Option<Json>>) -> Result<Json> {
        let mut attempt = 1;
        loop {
            match self.send(&Method::POST, path, Some(body)).map(|(made, _)| made) {
                Err(failure) if failure.is_uncertain() => {
                    std::thread::sleep(retry::backoff(attempt));
                    match find()? {
                        Some(made) => return Ok(made),
                        None if attempt == MOST_ATTEMPTS => return Err(failure),
                        None => attempt += 1,
                    }
                }
                // A proxy or a login page can answer 200 in the forge's place.
                Ok(made) if ["id", "iid", "number"].iter().all(|key| made[key].is_null()) => {
                    let cause = "the answer does not name what was made, and the forge does not list it";
                    return find()?.ok_or_else(|| self.failure(&Method::POST, path, Some(200), cause));
                }
                outcome => return outcome,
            }
        }
    }

    /// Changes some fields of what is at the path.
    pub fn update(&self, path: &str, fields: &Json) -> Result<()> {
        let method = if self.location.kind == Kind::GitLab { Method::PUT } else { Method::PATCH };
        self.repeat(&method, path, Some(fields)).map(drop)
    }

    /// What is gone already is no failure.
    pub fn delete(&self, path: &str) -> Result<()> {
        match self.repeat(&Method::DELETE, path, None) {
            Err(failure) if failure.status != Some(404) => Err(failure),
            _ => Ok(()),
        }
    }

    /// For a request that has the same effect however often it is made.
    fn repeat(&self, method: &Method, path: &str, body: Option<&Json>) -> Result<(Json, HeaderMap)> {
        for attempt in 1..MOST_ATTEMPTS {
            match self.send(method, path, body) {
                Err(failure) if failure.is_uncertain() => std::thread::sleep(retry::backoff(attempt)),
                outcome => return outcome,
            }
        }
        self.send(method, path, body)
    }

    /// Sends again only after an answer which says that nothing was done: a rate limit, or a renamed repository.
    fn send(&self, method: &Method, path: &str, body: Option<&Json>) -> Result<(Json, HeaderMap)> {
        let (mut url, mut attempt) = (format!("{}{path}", self.location.api), 0);
        loop {
            attempt += 1;
            if method != Method::GET && self.location.kind == Kind::GitHub {
                self.wait(self.pace.borrow_mut().before_write(Instant::now()));
            }
            let (status, headers, text) = self
                .exchange(method, &url, body)
                .map_err(|error| self.failure(method, path, None, &error.to_string()))?;
            let failed = |cause: &str| self.failure(method, path, Some(status), cause);
            let answer = if text.trim().is_empty() { Ok(Json::Null) } else { serde_json::from_str(&text) };
            if (200..300).contains(&status) {
                return answer.map(|answer| (answer, headers)).map_err(|_| failed("the answer is not JSON"));
            }
            let message = answer.map(|answer| complaint(&answer)).unwrap_or_default();
            let is_redirect = matches!(status, 307 | 308) || matches!(status, 301 | 302) && method == Method::GET;
            match (retry::rate_limit(status, &headers, &message), self.moved_to(&headers)) {
                (Some(wait), _) if wait <= LONGEST_WAIT && attempt < MOST_ATTEMPTS => self.wait(wait),
                (Some(wait), _) => {
                    let cause = format!("the rate limit lasts another {} s", wait.as_secs());
                    return Err(Failure { is_rate_limit: true, ..failed(&cause) });
                }
                (None, Some(moved)) if is_redirect && attempt < MOST_ATTEMPTS => url = moved,
                _ if (300..400).contains(&status) => return Err(failed("it has moved; update the remote's URL")),
                _ => return Err(failed(&message)),
            }
        }
    }

    fn exchange(
        &self,
        method: &Method,
        url: &str,
        body: Option<&Json>,
    ) -> std::result::Result<(u16, HeaderMap, String), ureq::Error> {
        let request = Request::builder().method(method).uri(url);
        let request = match self.location.kind {
            Kind::GitHub => {
                request.header("accept", "application/vnd.github+json").header("x-github-api-version", "2022-11-28")
            }
            _ => request.header("accept", "application/json"),
        };
        let request = request.header("authorization", format!("Bearer {}", self.token));
        let answer = match body {
            Some(body) => self.agent.run(request.header("content-type", "application/json").body(body.to_string())?),
            None => self.agent.run(request.body(())?),
        };
        let (head, mut body) = answer?.into_parts();
        Ok((head.status.as_u16(), head.headers, body.with_config().limit(256 << 20).read_to_string()?))
    }

    /// Where a redirect leads, if that is on the API's own host.
    fn moved_to(&self, headers: &HeaderMap) -> Option<String> {
        let (target, origin) = (headers.get("location")?.to_str().ok()?, Address::parse(&self.location.api)?.origin);
        let path = target.strip_prefix(&origin).unwrap_or(target);
        path.starts_with('/').then(|| format!("{origin}{path}"))
    }

    fn wait(&self, time: Duration) {
        if !time.is_zero() {
            (self.on_wait)(time);
            std::thread::sleep(time);
        }
    }

    fn failure(&self, method: &Method, path: &str, status: Option<u16>, cause: &str) -> Failure {
        // A server may quote the request's headers.
        let cause = if self.token.is_empty() { cause.to_owned() } else { cause.replace(&self.token, "***") };
        let cause: String = cause.replace(char::is_control, " ").chars().take(500).collect();
        let (forge, path) = (self.location.kind.name(), path.split('?').next().unwrap_or(path));
        let what = match status {
            Some(status) => format!("{forge} answered {status} to {method} {path}"),
            None => format!("no answer from {} to {method} {path}", self.location.api),
        };
        let message = if cause.is_empty() { what } else { format!("{what}: {cause}") };
        Failure { status, message, is_rate_limit: false }
    }
}

/// Only the query of the next page's link is used, so that the link cannot lead elsewhere.
fn next_query(headers: &HeaderMap) -> Option<String> {
    let links = headers.get_all("link").iter().filter_map(|value| value.to_str().ok());
    let mut links = links.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    let (url, _) = links.find(|(_, parameters)| parameters.contains("rel=\"next\""))?;
    Some(url.split_once('?')?.1.to_owned())
}

/// The words in an error's body, in any of the forges' shapes.
fn complaint(body: &Json) -> String {
    let parts: Vec<String> = match body {
        Json::String(text) => return text.clone(),
        Json::Array(items) => items.iter().map(complaint).collect(),
        Json::Object(fields) => {
            let known = ["message", "error", "error_description", "errors"].map(|key| fields.get(key));
            match known.iter().any(Option::is_some) {
                true => known.into_iter().flatten().map(complaint).collect(),
                false => fields.iter().map(|(key, value)| format!("{key} {}", complaint(value))).collect(),
            }
        }
        _ => Vec::new(),
    };
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}
