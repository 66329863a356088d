"""`migrate --open-pr`, against stand-ins for GitHub and GitLab."""

import os
import re
import signal
import subprocess
import time

import pytest
from ci.checkout import FIXABLE, ISOLATED, git
from estate import MIXED, TWO_FOLDERS, Estate
from pull_server import TOKEN, Answer, GitHub, GitLab


@pytest.fixture(params=[GitHub, GitLab])
def forge(request, tmp_path, tool):
    estate = Estate(tmp_path / "repo", tool, TWO_FOLDERS).publish()
    forge = request.param(estate.origin)
    where = ["--api-url", forge.url + forge.api, "--repo", forge.repository]
    forge.temporary = tmp_path / "temporary"
    forge.temporary.mkdir()

    def start():
        """In a process group of its own, which takes Ctrl-C even if the tests were started to ignore it."""
        return subprocess.Popen(
            [os.environ["DBT_IDEM"], "migrate", "--open-pr", *where],
            cwd=estate.root,
            env=os.environ | ISOLATED | {forge.variable: TOKEN, "TMPDIR": str(forge.temporary)},
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=lambda: [signal.signal(number, signal.SIG_DFL) for number in (signal.SIGINT, signal.SIGHUP)],
        )

    def migrate(*arguments, status=0, token=TOKEN):
        done = estate.migrate("--open-pr", *where, *arguments, status=status, env={forge.variable: token})
        assert not token or token not in done.stdout + done.stderr
        return done

    forge.estate, forge.migrate, forge.start = estate, migrate, start
    yield forge
    forge.close()
    assert forge.violations == []


def branches(forge):
    return [pull.branch.removeprefix("dbt-idem/") for pull in forge.pulls]


def test_opens_once_and_keeps_what_people_write(forge):
    assert forge.url in forge.migrate("--draft").stdout
    assert [(pull.branch, pull.base, pull.is_draft) for pull in forge.pulls] == [
        ("dbt-idem/a", "main", True),
        ("dbt-idem/b", "main", True),
    ]
    first = forge.pulls[0]
    first.body = f"Ticket 12\n\n{first.body}\n\nChecked in staging.".replace("\n", "\r\n")
    forge.migrate()
    assert forge.writes() == ["POST", "POST"]

    forge.estate.move_base({"models/a/four.sql": FIXABLE})
    forge.faults = [(forge.edits_with, Answer(502, {}), True)]
    forge.migrate()
    assert forge.writes() == ["POST", "POST", forge.edits_with, forge.edits_with]
    assert first.body.startswith("Ticket 12") and first.body.endswith("in staging.") and "`four`" in first.body


def test_the_description_has_what_a_reviewer_needs(forge):
    forge.estate.move_base(MIXED)
    forge.migrate()
    bodies = dict(zip(branches(forge), (pull.body for pull in forge.pulls), strict=True))
    for part in [
        "re-reads 3 days of rows",
        "- [ ] No row is more than 3 days late",
        "Deploying",
        "Reverting",
        "Change:",
    ]:
        assert part in bodies["a"]
    assert re.search(r"```sql\n[^`]*ref\('one'\)", bodies["a"])
    assert re.search(r'```mermaid\n[^`]*"one".* --> .*"report"', bodies["a"])
    assert "`appends`" in bodies["a.floor"].split("What was held back")[1]
    for part in ["dbt deps", "alters the tables", "drop the new key column"]:
        assert part in bodies["a.rekey"] and part not in bodies["a"]


def test_a_long_description_fits_and_names_stay_text(forge):
    many = {f"models/a/{'long_' * 20}{number}.sql": FIXABLE for number in range(120)}
    forge.estate.move_base({**many, "models/b/@all <b>|\n#1.sql": FIXABLE})
    forge.migrate("--max-models", "200")
    long, odd = (pull.body for pull in forge.pulls)
    assert 40_000 < len(long) < 65_536 and "no room here" in long and long.endswith("<!-- dbt-idem:end -->")
    assert long.count("<details>") == long.count("</details>")
    prose = re.sub(r"(?s)(`+).*?\1", "", odd)
    assert "@all" in odd and "@all" not in prose and "<b>" not in prose and "#1" not in prose
    assert "@all" not in forge.estate.git("log", "--format=%B", "dbt-idem/b")
    assert forge.migrate("--max-models", "200").stdout.count("up to date") == 2


def test_a_closed_one_is_not_proposed_again(forge):
    forge.migrate("--max-models", "1")
    merged, closed, _ = forge.pulls
    merged.state, closed.state = "merged", "closed"
    git(forge.origin, "update-ref", "refs/heads/main", "dbt-idem/a")
    git(forge.origin, "branch", "-D", "dbt-idem/a", "dbt-idem/a.2")
    forge.estate.git("branch", "-D", "dbt-idem/a", "dbt-idem/a.2")
    assert "was closed" in forge.migrate().stdout
    assert len(forge.pulls) == 3 and set(forge.estate.tips(remote=True)) == {"b"}

    forge.estate.git("pull")
    forge.estate.move_base({"models/a/four.sql": FIXABLE})
    forge.migrate()
    assert len(forge.pulls) == 4 and "`four`" in forge.pulls[3].body and "`two`" not in forge.pulls[3].body
    assert closed.state == "closed"


def test_one_with_nothing_left_to_fix_is_pointed_out(forge):
    forge.migrate()
    forge.estate.move_base({"models/b/three.sql": None})
    assert re.search("dbt-idem/b .* nothing left to fix", forge.migrate().stdout)


def test_pages_are_followed_and_forks_are_not_ours(forge):
    forge.page_size = 2
    ours = forge.add("dbt-idem/a", "main", "By hand", "My own words")
    for _ in range(5):
        forge.add("dbt-idem/a", "main", "Theirs", "", is_from_fork=True)
    forge.add("dbt-idem/b", "main", "Theirs", "", state="closed", is_from_fork=True)
    forge.migrate()
    assert forge.writes() == ["POST"] and branches(forge)[-1] == "b" and ours.body == "My own words"


@pytest.mark.parametrize("status", [500, 503, 0])
@pytest.mark.parametrize("is_done", [True, False])
def test_a_retry_never_opens_a_second(forge, status, is_done):
    forge.faults = [("GET", Answer(status, {}), False), ("POST", Answer(status, {}), is_done)]
    forge.migrate()
    assert branches(forge) == ["a", "b"] and len(forge.writes()) == (2 if is_done else 3)


def test_one_that_the_list_is_late_to_show_is_not_doubled(forge):
    forge.faults = [("POST", Answer(502, {}), True), ("GET", Answer(200, []), False)]
    forge.migrate()
    assert branches(forge) == ["a", "b"] and len(forge.writes()) == 3


def test_rate_limits_are_waited_for(forge):
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time())}
    forge.faults = [
        ("GET", Answer(403, {"message": "API rate limit exceeded"}, spent), False),
        ("POST", Answer(429, {}, {"Retry-After": 1}), False),
    ]
    assert forge.migrate().stderr.count("Waiting 1 s") == 2
    assert branches(forge) == ["a", "b"]


@pytest.mark.parametrize(
    "answer, said, opened",
    [
        (Answer(403, {"message": "Resource not accessible"}), "token may write", []),
        (Answer(429, {}, {"Retry-After": 3000}), "rate limit", []),
        (Answer(422, {"message": "Validation Failed", "errors": [{"message": "No drafts"}]}), "No drafts", ["b"]),
    ],
)
def test_a_failure_is_explained_and_the_next_run_resumes(forge, answer, said, opened):
    forge.faults = [("POST", answer, False)]
    assert said in forge.migrate(status=2).stderr
    assert branches(forge) == opened
    tips = forge.estate.tips(remote=True)
    forge.migrate()
    assert sorted(branches(forge)) == ["a", "b"] and forge.estate.tips(remote=True) == tips


RATE_LIMIT = Answer(429, {}, {"Retry-After": 60})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_temporary_folder(forge, number):
    forge.faults = [("GET", RATE_LIMIT, False)]
    with forge.start() as process:
        assert b"Waiting" in process.stderr.readline() and list(forge.temporary.iterdir())
        process.send_signal(number)
    assert process.returncode != 0 and list(forge.temporary.iterdir()) == [] and forge.estate.tips() == {}


@pytest.mark.parametrize("moment", ["pre-receive", "post-receive", "opening"])
def test_a_killed_run_resumes(forge, moment):
    before, hook = forge.estate.state(), forge.origin / "hooks" / moment
    if moment == "opening":
        forge.faults = [("POST", RATE_LIMIT, True)]
    else:
        hook.write_text("#!/bin/sh\nkill -KILL 0\n")
        hook.chmod(0o755)
    with forge.start() as process:
        if b"Waiting" in process.stderr.readline():
            process.kill()
    hook.unlink(missing_ok=True)
    tips = forge.estate.tips()
    assert process.returncode == -signal.SIGKILL and len(forge.pulls) == (moment == "opening")
    assert forge.estate.tips(remote=True) == ({} if moment == "pre-receive" else tips)

    forge.migrate()
    assert branches(forge) == ["a", "b"] and forge.writes() == ["POST", "POST"]
    assert forge.estate.tips() == forge.estate.tips(remote=True) == tips and forge.estate.state() == before


def test_without_a_good_token_nothing_is_built(forge):
    assert forge.variable in forge.migrate(token="", status=2).stderr
    assert "401" in forge.migrate(token="wr0ng-t0ken", status=2).stderr
    assert forge.estate.tips() == forge.estate.tips(remote=True) == {}


def test_the_token_goes_to_no_other_server(forge):
    other = GitHub(forge.origin)
    elsewhere = f"{other.url}{forge.collection}?state=all&head=acme:x&source_branch=x"
    try:
        forge.faults = [("GET", Answer(302, {}, {"Location": elsewhere}), False)]
        assert "moved" in forge.migrate(status=2).stderr
        link = {"Link": f'<{elsewhere}>; rel="next"'}
        forge.faults = [("GET", Answer(200, [], link), False), ("GET", Answer(200, []), False)]
        forge.migrate()
        assert other.requests == []
    finally:
        other.close()


def test_an_empty_answer_is_not_a_pull_request(forge):
    forge.faults.append(("POST", Answer(200, {}), False))
    done = forge.migrate(status=2)
    assert "opened" not in done.stdout and "does not name what was made" in done.stderr and forge.pulls == []


def test_a_list_that_never_ends_is_given_up(forge):
    for page in range(600):
        forge.faults.append(("GET", Answer(200, [], {"link": f'<{forge.url}/?page={page}>; rel="next"'}), False))
    assert "limit of 500 pages" in forge.migrate(status=2).stderr
