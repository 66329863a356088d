"""`migrate`, as far as local branches and `--push`."""

import itertools
import shutil

import pytest
from ci.checkout import FIXABLE, NULLABLE_KEY, THROUGH_MACRO, git
from estate import MIXED, TWO_FOLDERS, Estate


@pytest.fixture
def make(tmp_path, tool):
    return lambda files=TWO_FOLDERS, **options: Estate(tmp_path / "repo", tool, files, **options)


def test_the_base_is_analysed_and_the_users_work_is_not_touched(make):
    estate = make(MIXED)
    estate.write({"models/a/one.sql": "select 'edited'", "models/e/new.sql": FIXABLE})
    estate.git("add", "models/e")
    before = estate.state()
    estate.migrate()
    assert estate.state() == before
    assert estate.batches() == {
        "a": ["one", "two"],
        "a.floor": ["appends"],
        "a.rekey": ["keyed_a"],
        "b": ["three"],
        "b.rekey": ["keyed_b"],
        "c": ["2"],  # "Make 2 incremental models idempotent": the callers of an edited macro.
    }
    assert "macros/recent.sql" in estate.git("show", "--name-only", "dbt-idem/c")
    assert estate.git("fsck", "--strict") == ""


def test_every_order_of_merging_gives_what_fix_gives(make):
    columns = "[{name: id, data_type: int}, {name: kind, data_type: text}, {name: updated_at, data_type: timestamp}]"
    columns = "".join(f"      - {column}}}\n" for column in columns.strip("[}]").split("}, "))
    contract = (
        "    config: {contract: {enforced: true}, on_schema_change: append_new_columns}\n    columns:\n" + columns
    )
    schema = f"models:\n  - name: keyed_e\n{contract}  - name: keyed_f\n{contract}"
    files = {"models/e/keyed_e.sql": NULLABLE_KEY, "models/f/keyed_f.sql": NULLABLE_KEY, "models/schema.yml": schema}
    estate = make({**MIXED, **files, "packages.yml": "packages:\n  - package: a/b\n    version: 1.0.0\n"})
    estate.migrate()
    assert estate.batches()["e.rekey"] == ["keyed_e", "keyed_f"], "they edit one YAML file"
    rekeyed = [name for name in estate.tips() if name.endswith(".rekey")]
    estate.git("switch", "--detach")
    estate.tool("fix", "--commit")
    fixed = estate.git("rev-parse", "HEAD^{tree}")
    for place, order in enumerate(itertools.permutations(rekeyed)):
        estate.git("switch", "--detach", "main")
        for name in [*order, *sorted(set(estate.tips()) - set(order), reverse=place % 2)]:
            estate.git("merge", "--squash", f"dbt-idem/{name}")
            estate.commit()
        assert estate.git("rev-parse", "HEAD^{tree}") == fixed


def test_a_dry_run_writes_nothing(make):
    estate = make()
    files = sorted(estate.root.rglob("*"))
    table = [line.split() for line in estate.migrate("--dry-run", "--open-pr").stdout.splitlines()]
    assert [row[:2] for row in table] == [["Branch", "Models"], ["dbt-idem/a", "2"], ["dbt-idem/b", "1"]]
    assert sorted(estate.root.rglob("*")) == files


@pytest.mark.parametrize(
    "arguments, expected",
    [
        (["--max-models", "1"], {"a": ["one"], "a.2": ["two"], "b": ["three"]}),
        (["--by", "model"], {"one": ["one"], "two": ["two"], "three": ["three"]}),
        (["--by", "rule"], {"missing-dedup_missing-lookback": ["one", "two", "three"]}),
        (["--by", "owner"], {"acme-sales": ["one"], "unowned": ["two"], "finance": ["three"]}),
        (["--select", "path:dbt/models/a", "--exclude", "two"], {"a": ["one"]}),
        (["dbt/models/b"], {"b": ["three"]}),
    ],
)
def test_grouping_and_selecting(make, arguments, expected):
    files = {f"dbt/{name}": text for name, text in TWO_FOLDERS.items()}
    files["dbt/models/b/three.sql"] += "{{ config(group='finance') }}\n"
    estate = make({**files, ".github/CODEOWNERS": "/dbt/models/a/one.sql @acme/Sales\n"}, project="dbt")
    estate.migrate(*arguments, "--ignore-rules", "empty-target")
    assert estate.batches() == expected


def test_installed_packages_are_read_from_the_work_tree(make):
    model = FIXABLE.replace("amount", "{{ money.cents('amount') }} as amount")
    estate = make({"models/one.sql": model, ".gitignore": "dbt_packages\n"})
    macro = "{% macro cents(column) %}sum({{ column }}) over (){% endmacro %}"
    estate.write({"dbt_packages/money/dbt_project.yml": "name: money\n", "dbt_packages/money/macros/m.sql": macro})
    estate.migrate()
    assert git(estate.root, "show", "dbt-idem/models:models/one.sql") == estate.fixed("models/one.sql")
    estate.write({"dbt_packages/money/macros/m.sql": macro.replace("sum({{ column }}) over ()", "{{ column }}")})
    assert "updated" in estate.migrate().stdout


def test_a_second_run_follows_the_base(make):
    estate = make()
    estate.migrate()
    tips = estate.tips()
    estate.migrate(env={"GIT_COMMITTER_NAME": "Another"})
    assert estate.tips() == tips

    estate.git("branch", "--delete", "--force", "dbt-idem/a")
    estate.migrate()
    assert estate.batches() == {"a": ["one", "two"], "b": ["three"]} and estate.tips()["b"] == tips["b"]

    estate.write({"models/a/four.sql": FIXABLE, "models/b/three.sql": None})
    estate.git("add", "--all")
    estate.git("commit", "--amend", "--no-edit")
    estate.migrate()
    assert estate.batches() == {"a": ["four", "one", "two"]}


def test_a_repository_with_sha256_ids(tmp_path, tool):
    git(tmp_path, "init", "--object-format=sha256", "--initial-branch=main", "wide")
    estate = Estate(tmp_path / "repo", tool, TWO_FOLDERS)
    shutil.rmtree(estate.root / ".git")
    (tmp_path / "wide/.git").rename(estate.root / ".git")
    estate.commit()
    estate.migrate()
    assert estate.migrate().stdout.count("up to date") == 2 and len(estate.tips()["a"]) == 64


def test_a_narrower_run_takes_nothing_from_a_branch(make):
    estate = make()
    estate.migrate()
    tips = estate.tips()
    assert "not selected" in estate.migrate("--select", "one").stdout
    estate.migrate("models/b")
    assert estate.tips() == tips


@pytest.mark.parametrize("how", ["commit", "amend", "reword", "merge", "checked out"])
@pytest.mark.parametrize("is_pushed", [False, True])
def test_other_peoples_work_is_never_overwritten(make, tmp_path, how, is_pushed):
    estate = make().publish()
    estate.migrate("--push")
    estate.move_base({"models/a/four.sql": FIXABLE})
    other = tmp_path / "other"
    if is_pushed and how != "checked out":
        git(tmp_path, "clone", "--branch", "dbt-idem/a", estate.origin, other)
    else:
        estate.git("worktree", "add", other, "dbt-idem/a")
    if how in ("commit", "amend"):
        (other / "models/a/two.sql").write_text("select 'theirs'")
    commands = {
        "commit": ["commit", "-am", "Mine"],
        "amend": ["commit", "-a", "--amend", "--no-edit"],
        "reword": ["commit", "--amend", "-m", "Reviewed\n\n" + git(other, "log", "-1", "--format=%B")],
        "merge": ["merge", "origin/main"],
        "checked out": ["status"],
    }
    git(other, *commands[how])
    if is_pushed:
        git(other, "push", "--force", "origin", "dbt-idem/a")
    elif how != "checked out":
        estate.git("worktree", "remove", other)
    local, remote = estate.tips(), estate.tips(remote=True)

    assert "left alone" in estate.migrate("--push").stdout

    assert (estate.tips()["a"], estate.tips(remote=True)["a"]) == (local["a"], remote["a"])
    assert estate.batches()["a.2"] == ["four"] and estate.tips(remote=True)["b"] != remote["b"]


def test_a_commit_that_arrives_during_the_run_is_kept(make):
    estate = make().publish()
    estate.migrate("--push")
    estate.move_base({"README.md": "moved\n"})
    theirs = git(estate.origin, "commit-tree", "-p", "dbt-idem/a", "-m", "Mine", "dbt-idem/a^{tree}").strip()
    # Between the fetch and the push.
    arrives = f"git -C '{estate.origin}' update-ref refs/heads/dbt-idem/a {theirs} && git receive-pack"
    estate.git("config", "remote.origin.receivepack", arrives)
    done = estate.migrate("--push", status=2)
    assert "dbt-idem/a: [rejected]" in done.stderr
    assert estate.tips(remote=True) == {"a": theirs, "b": estate.tips()["b"]}


def test_pushed_batches_keep_their_models_in_any_clone(make, tmp_path):
    estate = make().publish()
    estate.migrate("--push", "--max-models", "1")
    tips = estate.tips(remote=True)
    git(tmp_path, "clone", "--single-branch", "--depth=1", estate.origin.as_uri(), "other")
    estate.migrate("--push", "--by", "model", cwd=tmp_path / "other", env={"GIT_COMMITTER_NAME": "Another"})
    assert estate.tips(remote=True) == tips

    git(estate.origin, "update-ref", "refs/heads/main", "dbt-idem/a")
    estate.migrate("--push", "--max-models", "1")
    estate.git("pull")
    assert estate.batches() == {"a.2": ["two"], "b": ["three"]}


def test_the_users_own_commits_are_never_pushed(make):
    estate = make().publish()
    estate.commit({"secret.txt": "mine\n"})
    assert "--base origin/main" in estate.migrate("--push", status=2).stderr
    assert "not on origin" in estate.migrate("--push", "--base", estate.git("rev-parse", "HEAD"), status=2).stderr
    assert estate.tips(remote=True) == {}
    estate.migrate("--push", "--base", "origin/main")
    assert "secret.txt" not in estate.git("ls-tree", estate.tips(remote=True)["a"])

    tips = estate.tips(remote=True)
    estate.git("switch", "--create", "feature")
    estate.git("push", "--set-upstream", "origin", "feature")
    assert "pushed for the base main" in estate.migrate("--push").stdout
    assert estate.tips(remote=True) == tips


def test_errors_name_the_users_files(make, tmp_path):
    estate = make({"models/tied.sql": THROUGH_MACRO, "dbt-idem.yml": "lookbak: 1 day\n"})
    assert estate.migrate(status=2).stderr.startswith("error: dbt-idem.yml: ")
    assert "names no commit" in estate.migrate("--base", "nowhere", status=2).stderr
    assert "not in a git repository" in estate.migrate(cwd=tmp_path, status=2).stderr
    estate.git("switch", "--create", "dbt-idem/a")
    assert "own branches" in estate.migrate(status=2).stderr
