"""`suggest` against stand-ins for GitHub and GitLab."""

import re
import subprocess

import pytest
from checkout import (
    BROKEN,
    CONFIG,
    FILTER,
    FIXABLE,
    MACRO,
    NULLABLE_KEY,
    QUERY,
    THROUGH_MACRO,
    UNFIXABLE,
    VIEW,
    Checkout,
    git,
)
from markdown_it import MarkdownIt
from review_server import PERSON, TOKEN, GitHub, GitLab

EVENTS = "models/events.sql"


@pytest.fixture(params=[GitHub, GitLab])
def pull(request, tmp_path, tool):
    """Opens a pull request. Gives its repository, its forge, and a function that runs `suggest` as its CI job."""

    def open_pull(base, change):
        checkout = Checkout(tmp_path / "repository", tool, base)
        checkout.branch(change)
        forge = request.param(checkout)
        request.addfinalizer(forge.close)

        def suggest(*arguments, env=None, **options):
            return checkout.tool("suggest", *arguments, env=forge.environment(tmp_path) | (env or {}), **options)

        return checkout, forge, suggest

    return open_pull


def blocks(body, language):
    return [token.content for token in MarkdownIt("commonmark").parse(body) if token.info == language]


def summary(forge):
    [comment] = forge.general()
    return comment["body"]


def test_a_suggestion_gives_the_bytes_that_fix_gives_or_is_not_made(pull):
    suggested = {
        EVENTS: FIXABLE,
        "models/unended.sql": FIXABLE.rstrip(),
        "models/with space.sql": FIXABLE.replace("    ", "\t").replace("{% endif %}", "{% endif %} -- é"),
        "models/marked.sql": "\ufeff" + FIXABLE,
        "models/one_line.sql": FIXABLE.replace("\n", " "),
    }
    lossy = {
        "models/crlf.sql": FIXABLE.replace("\n", "\r\n"),
        "models/marked_line.sql": "\ufeff" + FIXABLE.replace("\n", " "),
    }
    checkout, forge, suggest = pull({}, suggested | lossy)
    suggest()
    assert forge.suggestions() == {name: checkout.fixed(name) for name in suggested}
    assert blocks(summary(forge), "sh") == [f"dbt-idem fix {name}\n" for name in lossy]


@pytest.mark.parametrize(("columns", "on_gitlab"), [(150, True), (250, False)])
def test_a_long_suggestion_stays_within_gitlabs_reach(pull, columns, on_gitlab):
    model = FIXABLE.replace("    amount,\n", "".join(f"    c{number},\n" for number in range(columns)))
    checkout, forge, suggest = pull({"dbt-idem.yml": "warehouse: postgres\n"}, {EVENTS: model})
    suggest()
    assert forge.suggestions() == ({EVENTS: checkout.fixed(EVENTS)} if on_gitlab or type(forge) is GitHub else {})


def test_a_fix_beyond_one_hunk_or_one_file_is_a_diff_in_the_summary(pull):
    edited = FIXABLE.replace("merge')", "merge', tags='x')")
    change = {EVENTS: edited, "models/rekeyed.sql": NULLABLE_KEY, "models/caller.sql": THROUGH_MACRO}
    checkout, forge, suggest = pull({EVENTS: FIXABLE, "macros/recent.sql": MACRO}, change)
    suggest("--lookback", "5 days", "--all")
    assert forge.suggestions() == {}
    commands, diffs = blocks(summary(forge), "sh"), blocks(summary(forge), "diff")
    assert len(commands) == 3
    for command, diff in zip(commands, diffs, strict=True):
        script = 'dbt-idem() { "$DBT_IDEM" "$@"; }; ' + command
        subprocess.run(["bash", "-c", script], cwd=checkout.root, check=True, capture_output=True)
        subprocess.run(["git", "apply", "--reverse"], cwd=checkout.root, input=diff.encode(), check=True)
        assert checkout.git("status", "--short") == ""


def test_lines_are_the_heads_in_a_shallow_clone_of_the_merge_commit(pull, tmp_path):
    edited = FIXABLE.replace("where updated_at", "where  updated_at")
    checkout, forge, suggest = pull({EVENTS: FIXABLE, "models/other.sql": FIXABLE}, {EVENTS: edited})
    expected = checkout.fixed(EVENTS)
    checkout.git("switch", "main")
    checkout.commit({EVENTS: "-- One\n-- Two\n" + FIXABLE, "models/other.sql": FIXABLE + "\n"})
    checkout.git("switch", "--create", "merged")
    checkout.git("merge", "--no-edit", "change")
    git(tmp_path, "clone", "--depth=1", "--branch=merged", checkout.root.as_uri(), "job")
    suggest(cwd=tmp_path / "job")
    assert forge.suggestions() == {EVENTS: expected}
    assert "other.sql" not in summary(forge)
    assert git(tmp_path / "job", "status", "--short") == ""

    git(tmp_path, "clone", "--depth=1", "--branch=merged", checkout.root.as_uri(), "no-token")
    printed = suggest(cwd=tmp_path / "no-token", env={"GITHUB_TOKEN": "", "GITLAB_TOKEN": ""})
    assert EVENTS in printed.stdout and "other.sql" not in printed.stdout and "no token" in printed.stderr


def test_comments_are_not_repeated_and_go_with_the_fix(pull):
    checkout, forge, suggest = pull({}, {EVENTS: FIXABLE, "models/second.sql": FIXABLE})
    suggest()
    writes, first = len(forge.writes), forge.general()[0]["id"]
    suggest()
    assert len(forge.writes) == writes
    checkout.commit({EVENTS: forge.suggestions()[EVENTS]})
    suggest()
    assert [comment["path"] for comment in forge.on_lines()] == ["models/second.sql"]
    assert forge.general()[0]["id"] == first and EVENTS not in summary(forge)
    checkout.commit(forge.suggestions())
    suggest()
    assert forge.comments == []


def test_a_comment_with_a_reply_stays_without_its_suggestion_and_others_are_left_alone(pull):
    checkout, forge, suggest = pull({}, {EVENTS: FIXABLE})
    suggest()
    [comment] = forge.on_lines()
    reply = forge.add("Why?", PERSON, parent=comment["id"])
    copy = forge.add(summary(forge), PERSON)
    checkout.commit({EVENTS: VIEW})
    suggest()
    assert forge.comments == [comment, reply, copy] and forge.suggestions() == {}
    assert "withdrawn" in comment["body"] and "missing-dedup" in comment["body"] and "withdrawn" not in copy["body"]


def test_jobs_for_different_folders_keep_each_others_comments(pull):
    _, forge, suggest = pull({}, {"models/a/one.sql": FIXABLE, "models/b/two.sql": FIXABLE})
    suggest("models/a")
    suggest("models/b")
    assert len(forge.suggestions()) == len(forge.general()) == 2


def test_old_findings_in_unedited_models_are_left_out(pull):
    base = {EVENTS: THROUGH_MACRO, "macros/recent.sql": MACRO, "models/old.sql": UNFIXABLE}
    change = {"macros/recent.sql": MACRO.replace(">", " >"), "models/old.sql": None, "models/moved/old.sql": UNFIXABLE}
    file_becomes_folder = {"notes": None, "notes/new/a.txt": "new"}
    _, forge, suggest = pull(base | {"notes": "old"}, change | file_becomes_folder)
    suggest()
    assert forge.writes == []
    suggest("--all")
    assert EVENTS in summary(forge) and "moved/old.sql" in summary(forge)


READS_STAGING = CONFIG + "select id, updated_at from {{ ref('staged') }}\n"
STAGED = "select id, max(updated_at) as updated_at from {{ source('raw', 'events') }} group by id\n"
UNCONFIGURED = "{{ config(unique_key='id', incremental_strategy='merge') }}\n" + QUERY + FILTER
INCREMENTAL_IN_YAML = "models:\n  - name: events\n    config: {materialized: incremental}\n"


@pytest.mark.parametrize(
    ("base", "change"),
    [
        ({EVENTS: THROUGH_MACRO, "macros/m.sql": MACRO.replace(FILTER, "")}, {"macros/m.sql": MACRO}),
        ({EVENTS: UNCONFIGURED}, {"models/schema.yml": INCREMENTAL_IN_YAML}),
        ({EVENTS: UNCONFIGURED}, {"dbt_project.yml": "name: shop\nmodels: {+materialized: incremental}\n"}),
        ({EVENTS: READS_STAGING, "models/staged.sql": STAGED}, {"models/staged.sql": QUERY}),
    ],
    ids=["macro", "yaml", "project", "upstream"],
)
def test_a_finding_that_another_file_introduces_is_reported(pull, base, change):
    _, forge, suggest = pull(base, change)
    suggest()
    assert EVENTS in summary(forge) and forge.on_lines() == []


def test_a_read_only_token_gives_annotations_and_a_wrong_one_an_error(pull, tmp_path):
    _, forge, suggest = pull({}, {EVENTS: FIXABLE, "models/broken.sql": BROKEN})
    forge.is_read_only = True
    printed = suggest()
    assert "nothing could be posted" in printed.stderr
    if type(forge) is GitHub:
        assert f"::warning file={EVENTS}," in printed.stdout
        assert len(blocks((tmp_path / "summary.md").read_text(), "diff")) == 1
    else:
        assert f"{EVENTS}:" in printed.stdout
    assert "not-analysed" in printed.stdout
    wrong = suggest(env={"GITHUB_TOKEN": "wrong-t0ken", "GITLAB_TOKEN": "wrong-t0ken"}, status=2)
    assert "401" in wrong.stderr and "t0ken" not in wrong.stderr


def test_a_comment_that_the_forge_rejects_moves_to_the_summary(pull):
    _, forge, suggest = pull({}, {EVENTS: FIXABLE, "models/large.sql": FIXABLE})
    forge.too_large.add("models/large.sql")
    suggest()
    assert list(forge.suggestions()) == [EVENTS]
    assert blocks(summary(forge), "sh") == ["dbt-idem fix models/large.sql\n"]


def test_a_failure_after_a_write_repeats_nothing(pull):
    _, forge, suggest = pull({}, {EVENTS: FIXABLE})
    forge.fails_after_write = True
    suggest()
    assert len(forge.on_lines()) == len(forge.general()) == 1


def test_300_models_stay_inside_the_limits(pull):
    _, forge, suggest = pull({}, {f"models/events_{number:03}.sql": FIXABLE for number in range(300)})
    suggest()
    writes = len(forge.writes)
    assert len(forge.suggestions()) == 30 and writes <= 31
    named = set(re.findall(r"models/events_\d+", summary(forge)))
    assert len(named) + sum(map(int, re.findall(r"And (\d+) more", summary(forge)))) == 300
    suggest()
    assert len(forge.writes) == writes


def test_a_models_text_stays_text(pull):
    comment = "/*\n```\n@all <img src=x>\n/close\n::error::injected\n````\n*/\n"
    change = {
        EVENTS: FIXABLE.replace("{% endif %}", comment + "{% endif %}"),
        "models/@all `x`.sql": FIXABLE.replace("\n", "\r\n"),
        "models/key.sql": FIXABLE.replace("unique_key='id'", 'unique_key="a` @all <img>\\n::error::injected"'),
        "models/secret.sql": FIXABLE.replace("unique_key='id'", "unique_key=env_var('MY_TOKEN')"),
    }
    checkout, forge, suggest = pull({}, change)
    suggest(env={"MY_TOKEN": TOKEN})
    assert all(checkout.fixed(name) == text for name, text in forge.suggestions().items())
    for body in (comment["body"] for comment in forge.comments):
        prose = re.sub(r"<code.*?</code>", "", MarkdownIt("commonmark").render(body), flags=re.DOTALL)
        assert not re.search("@all|<img|/close", prose) and TOKEN not in body
    forge.is_read_only = True
    checkout.commit({"models/new.sql": FIXABLE})
    printed = suggest()
    assert not re.search(r"^\s*::error::", printed.stdout + printed.stderr, re.MULTILINE)


def test_flags_name_the_pull_request_and_a_dry_run_prints_the_same_comments(pull):
    checkout, forge, _ = pull({}, {EVENTS: FIXABLE})
    kind, api, name = ("github", "", "acme/shop") if type(forge) is GitHub else ("gitlab", "/api/v4", "acme/data/shop")
    flags = ["suggest", "--forge", kind, "--api-url", forge.url + api, "--repo", name]
    assert "--pr" in checkout.tool(*flags, status=2).stderr
    assert "_TOKEN" in checkout.tool(*flags, "--pr", "7", status=2).stderr
    preview = checkout.tool(*flags, "--dry-run", "--changed-since", "main").stdout
    assert forge.writes == []
    checkout.tool(*flags, "--pr", "7", env={f"{kind.upper()}_TOKEN": TOKEN})
    assert len(forge.comments) == 2 and all(comment["body"] in preview for comment in forge.comments)

    in_actions = checkout.tool(*flags, "--dry-run", "--changed-since", "main", env={"GITHUB_ACTIONS": "true"})
    first, *_, last = in_actions.stdout.splitlines()
    assert last == first.replace("::stop-commands", "") + "::" != first + "::"
