//! `dbt-idem suggest`

use super::shared::{BaselineFlags, Shared};
use super::{Output, Status};
use crate::error::{Error, Result};
use crate::forge::{CiJob, Client, Commits, Discussion, Failure, Given, Kind, Location};
use crate::git::Repository;
use crate::report::{self, WARNING, by_model, count, one_line};
use crate::run::Options;
use crate::suggest::{Comments, Published, Review, Wanted, publish};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "\
Examples:
  dbt-idem suggest                         In GitHub Actions, GitLab CI or Gitea Actions
  dbt-idem suggest --pr 12 --forge github --repo acme/analytics
  dbt-idem suggest --dry-run --changed-since origin/main

The token is read from GITHUB_TOKEN, GITLAB_TOKEN or GITEA_TOKEN.";

/// GitHub takes 1 MiB in a step's summary.
const PAGE_BYTES: usize = 900_000;

/// Comment on a pull request, with the fixes as suggestions
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Folders, projects, or a repository of projects [default: .]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The pull request's number [default: the CI job's]
    #[arg(long, value_name = "NUMBER")]
    pr: Option<u64>,
    /// Print the comments for the commits since --changed-since, and use no network
    #[arg(long, requires = "changed_since")]
    dry_run: bool,
    /// Also report the findings that the change neither brings in nor touches
    #[arg(long)]
    all: bool,
    /// Also report notes and undecided models
    #[arg(long)]
    notes: bool,
    #[command(flatten)]
    baseline: BaselineFlags,
    /// Where to fetch the commits that a shallow clone lacks
    #[arg(long, value_name = "NAME", default_value = "origin")]
    remote: String,
    #[command(flatten)]
    forge: Given,
    #[command(flatten)]
    shared: Shared,
}

struct Job<'j> {
    arguments: &'j Arguments,
    output: &'j Output,
    options: Options,
    repository: Repository,
    ci: Option<CiJob>,
}

pub fn run(arguments: Arguments, output: &Output) -> Result<Status> {
    let options = arguments.shared.options_for_any_change(arguments.paths.clone())?;
    let options = Options { baseline: arguments.baseline.choice(), ..options };
    let repository = Repository::around(&options.paths[0])?;
    let job = Job { arguments: &arguments, output, options, repository, ci: CiJob::detect() };
    let outcome = match &arguments.shared.changed_since {
        Some(reference) if arguments.dry_run => job.preview(reference),
        Some(_) => Err(Error::new("--changed-since goes with --dry-run")
            .with_help("leave it out: the pull request says what has changed")),
        None => job.comment(),
    };
    // An error can quote a model, and a CI runner reads commands in what it prints.
    let quiet = |error: Error| Error { message: one_line(&error.message), help: error.help.as_deref().map(one_line) };
    outcome.map(|()| Status::Done).map_err(quiet)
}

impl Job<'_> {
    fn is_in_actions(&self) -> bool {
        self.ci.as_ref().is_some_and(CiJob::is_actions)
    }

    fn review(&self, base: git2::Oid, head: git2::Oid) -> Result<Review> {
        let wanted = Wanted { old: self.arguments.all, notes: self.arguments.notes };
        Review::of(&self.repository, base, head, &self.options, wanted)
            .inspect(|review| self.output.warn(&review.report.warnings))
    }

    fn flags(&self) -> String {
        self.arguments.shared.flags_for_fix() + &self.arguments.baseline.flags_for_fix()
    }

    fn preview(&self, reference: &str) -> Result<()> {
        let review = self.review(self.repository.fork_point(reference)?, self.repository.commit("HEAD")?.id())?;
        let kind = self.arguments.forge.kind.or(self.ci.as_ref().and_then(|ci| ci.forge.kind));
        let flags = self.flags();
        let comments = Comments::of(&review, kind.unwrap_or(Kind::GitHub), &flags);
        let on_lines = comments.on_lines.iter().map(|one| &one.comment);
        let on_lines = on_lines.map(|on| (format!("{}:{}-{}", on.path, on.first_line, on.line), on.body.clone()));
        let all = on_lines.chain(comments.summary(&[]).map(|body| ("summary".to_owned(), body)));
        let mut text: String = all.map(|(place, body)| format!("==> {} <==\n{body}\n", one_line(&place))).collect();
        if self.is_in_actions() && !text.is_empty() {
            let word = RandomState::new().hash_one(0);
            text = format!("::stop-commands::{word:x}\n{text}::{word:x}::\n");
        }
        self.output.exact(&text)?;
        self.output.note(&format!("{} Nothing was posted.\n", counted(&comments)));
        if !crate::git::changed_since(&self.options.paths, "HEAD")?.is_empty() {
            self.output.note("Changes that are not committed were left out.\n");
        }
        Ok(())
    }

    fn comment(&self) -> Result<()> {
        let Arguments { forge: given, pr, remote, .. } = self.arguments;
        // Flags that name another forge make the job's own variables beside the point.
        let ci = self.ci.as_ref().filter(|ci| given.kind.is_none_or(|kind| ci.forge.kind == Some(kind)));
        let Some(number) = pr.or(ci.and_then(|ci| ci.number)) else {
            let unknown = Error::new("cannot tell which pull request to comment on")
                .with_help("pass --pr NUMBER, or preview with --dry-run --changed-since REF");
            ci.ok_or(unknown)?;
            self.output.note("This job is not for a pull request, so there is nothing to suggest.\n");
            return Ok(());
        };
        let known = ci.map(|ci| ci.forge.clone()).unwrap_or_default();
        let forge = Given {
            kind: given.kind.or(known.kind),
            api: given.api.clone().or(known.api),
            repository: given.repository.clone().or(known.repository),
        };
        let location = Location::find(self.repository.remote_url(remote).as_deref(), &forge)?;
        let own_commits =
            ci.filter(|ci| ci.number == Some(number) && given.repository.is_none()).and_then(|ci| ci.commits);
        let without_forge = |error: Error| match own_commits {
            Some(commits) => self.fall_back(&self.review_of(commits, || commits.fork_point)?, &error),
            None => Err(error),
        };
        let token = match location.token() {
            Ok(token) => token,
            Err(error) => return without_forge(error),
        };
        let client = Client::new(location, token, |wait| self.output.note_wait(wait));
        let discussion = match Discussion::open(&client, number) {
            Err(failure) if is_forbidden(&failure) => return without_forge(failure.into()),
            opened => opened?,
        };
        let review = self.review_of(discussion.commits, || discussion.fork_point())?;
        let flags = self.flags();
        let comments = Comments::of(&review, discussion.kind(), &flags);
        let Published { posted, updated, removed } = match publish(&comments, &discussion) {
            Err(failure) if is_forbidden(&failure) => return self.fall_back(&review, &failure.into()),
            published => published?,
        };
        let found = counted(&comments);
        self.output.note(&format!("{found} Comments: {posted} posted, {updated} updated, {removed} removed.\n"));
        Ok(())
    }

    fn review_of(&self, commits: Commits, fork_point: impl Fn() -> Option<git2::Oid>) -> Result<Review> {
        let (repository, remote) = (&self.repository, &self.arguments.remote);
        let base =
            fork_point().map_or_else(|| repository.fetched_merge_base(remote, commits.target, commits.head), Ok)?;
        repository.ensure_commits(remote, &[base, commits.head])?;
        self.review(base, commits.head)
    }

    /// Reports in the job itself, as for a pull request from a fork.
    fn fall_back(&self, review: &Review, why: &Error) -> Result<()> {
        let flags = self.flags();
        let comments = Comments::of(review, Kind::GitHub, &flags);
        match self.is_in_actions() {
            true => self.output.exact(&report::github(&comments.found))?,
            false => self.output.styled(&report::concise_from_top(&comments.found))?,
        }
        let page =
            std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty() && !comments.found.is_empty());
        if let Some(path) = page {
            let file = std::fs::File::options().create(true).append(true).open(&path);
            let written = file.and_then(|mut file| file.write_all(comments.page(PAGE_BYTES).as_bytes()));
            written.map_err(|error| Error::in_file(Path::new(&path), error))?;
        }
        let help = why.help.as_ref().map_or(String::new(), |help| format!("; {help}"));
        let (found, why) = (counted(&comments), one_line(&format!("{why}{help}")));
        self.output.note(&format!("{found}\n{WARNING}warning:{WARNING:#} nothing could be posted: {why}\n"));
        Ok(())
    }
}

/// A token that is wrong or has expired is an error, since nobody would notice that comments had stopped.
fn is_forbidden(failure: &Failure) -> bool {
    failure.is_refusal() && failure.status != Some(401)
}

fn counted(comments: &Comments) -> String {
    let fixable = comments.found.iter().filter(|found| found.carries_fix).count();
    match by_model(&comments.found).count() {
        0 => "Nothing to report in this change.".to_owned(),
        models => format!("{} to look at, {fixable} with a safe fix.", count(models, "model")),
    }
}
