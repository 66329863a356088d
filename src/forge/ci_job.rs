//! What a job of GitHub Actions, Gitea Actions or GitLab CI knows of its pull request.

use super::{Commits, Given, Kind};
use serde_json::Value as Json;

pub struct CiJob {
    pub forge: Given,
    /// Nothing if the job is not for a pull request.
    pub number: Option<u64>,
    pub commits: Option<Commits>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl CiJob {
    pub fn detect() -> Option<Self> {
        if variable("GITLAB_CI").is_some() {
            return Some(Self::of_gitlab());
        }
        // Gitea's runner sets GitHub's variables too.
        let gitea = variable("GITEA_ACTIONS").or_else(|| variable("FORGEJO_ACTIONS")).map(|_| Kind::Gitea);
        gitea.or_else(|| variable("GITHUB_ACTIONS").map(|_| Kind::GitHub)).map(Self::of_actions)
    }

    /// Whether the runner reads workflow commands in what a job prints.
    pub fn is_actions(&self) -> bool {
        self.forge.kind != Some(Kind::GitLab)
    }

    fn of_actions(kind: Kind) -> Self {
        let event = variable("GITHUB_EVENT_PATH").and_then(|path| std::fs::read(path).ok());
        let event: Json = event.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        let in_ref = || variable("GITHUB_REF")?.strip_prefix("refs/pull/")?.split('/').next()?.parse().ok();
        let on_server = || Some(format!("{}/api/v1", variable("GITHUB_SERVER_URL")?.trim_end_matches('/')));
        let api = variable("GITHUB_API_URL").or_else(|| on_server().filter(|_| kind == Kind::Gitea));
        Self {
            forge: Given { kind: Some(kind), api, repository: variable("GITHUB_REPOSITORY") },
            number: event["pull_request"]["number"].as_u64().or_else(in_ref),
            commits: Commits::of_pull(&event["pull_request"]),
        }
    }

    fn of_gitlab() -> Self {
        let commit = |name: &str| variable(name)?.parse().ok();
        // In a merged results pipeline, the job's own commit is a merge.
        let head = commit("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA").or_else(|| commit("CI_COMMIT_SHA"));
        let commits = head.zip(commit("CI_MERGE_REQUEST_DIFF_BASE_SHA"));
        let repository = variable("CI_MERGE_REQUEST_PROJECT_PATH").or_else(|| variable("CI_PROJECT_PATH"));
        Self {
            forge: Given { kind: Some(Kind::GitLab), api: variable("CI_API_V4_URL"), repository },
            number: variable("CI_MERGE_REQUEST_IID").and_then(|number| number.parse().ok()),
            commits: commits.map(|(head, base)| Commits { head, target: base, fork_point: Some(base) }),
        }
    }
}
