"""`fix --commit`"""

import subprocess

import pytest
from ci.checkout import FIXABLE, NULLABLE_KEY, git
from estate import TWO_FOLDERS, Estate

ONE = "models/a/one.sql"


@pytest.fixture
def estate(tmp_path, tool):
    return Estate(tmp_path / "repo", tool, {**TWO_FOLDERS, "notes.txt": "a\n"})


def test_only_the_fixes_are_committed(estate):
    expected = estate.fixed(ONE)
    estate.write({"notes.txt": "staged\n", "new.txt": "new\n"})
    estate.git("add", "notes.txt")
    estate.write({"notes.txt": "unstaged\n", "models/plain.sql": "select 2 as id\n"})
    status = estate.git("status", "--porcelain")

    estate.tool("fix", "--commit", env={"GIT_AUTHOR_NAME": "Zoë"})

    assert estate.git("show", "--name-only", "--format=").split() == list(TWO_FOLDERS)
    assert git(estate.root, "show", f"main:{ONE}") == estate.read(ONE) == expected
    assert estate.git("status", "--porcelain") == status
    assert (estate.git("show", ":notes.txt"), estate.read("notes.txt")) == ("staged", "unstaged\n")
    message = estate.git("log", "-1", "--format=%an: %B")
    assert message.startswith("Zoë: Make 3 incremental models idempotent") and "missing-lookback" in message
    assert estate.git("rev-parse", "HEAD@{1}") == estate.git("rev-parse", "HEAD^")

    before = estate.state()
    estate.tool("fix", "--commit")
    assert estate.state() == before


@pytest.mark.parametrize("how", ["unstaged", "staged", "only staged", "hidden", "untracked"])
def test_a_file_with_uncommitted_changes_is_refused(estate, how):
    name = "models/b/new.sql" if how == "untracked" else ONE
    if how == "hidden":
        estate.git("update-index", "--assume-unchanged", name)
    estate.write({name: FIXABLE + "-- mine\n"})
    if how in ("staged", "only staged"):
        estate.git("add", name)
    if how == "only staged":
        estate.write({name: FIXABLE})
    before = estate.state()
    assert name in estate.tool("fix", "--commit", status=2).stderr
    assert estate.state() == before


def test_a_merge_in_progress_is_refused(estate):
    estate.branch({"notes.txt": "b\n"})
    estate.git("switch", "main")
    estate.git("merge", "--no-ff", "--no-commit", "change")
    before = estate.state()
    assert "in progress" in estate.tool("fix", "--commit", status=2).stderr
    assert estate.state() == before


def test_a_file_that_cannot_be_written_is_left_out(estate):
    (estate.root / ONE).chmod(0o444)
    estate.tool("fix", "--commit", status=2)
    assert estate.git("show", "--name-only", "--format=").split() == list(TWO_FOLDERS)[1:]
    assert estate.git("status", "--porcelain") == ""


def test_a_linked_work_tree_with_autocrlf_and_a_project_below_the_root(tmp_path, tool):
    files = {"dbt/models/one.sql": FIXABLE, "dbt/models/keyed.sql": NULLABLE_KEY}
    estate, linked = Estate(tmp_path / "repo", tool, files, project="dbt"), tmp_path / "linked"
    (estate.root / "dbt/models/one.sql").chmod(0o755)
    estate.commit()
    estate.git("config", "core.autocrlf", "true")
    estate.git("worktree", "add", "-b", "work", linked)
    before = estate.state()

    estate.migrate(cwd=linked / "dbt")
    estate.tool("fix", "--commit", cwd=linked / "dbt")

    assert estate.state() == before
    assert git(linked, "status", "--porcelain") == ""
    text = (linked / "dbt/models/one.sql").read_bytes().decode()
    assert text.count("\r\n") == text.count("\n") > FIXABLE.count("\n")
    for branch in "work", "dbt-idem/models":
        assert git(linked, "show", f"{branch}:dbt/models/one.sql") == text.replace("\r\n", "\n")
        assert estate.git("ls-tree", branch, "dbt/models/one.sql").startswith("100755")
    assert "dbt/packages.yml" in estate.git("show", "--name-only", "work")


def test_commits_are_signed_where_git_signs(estate, tmp_path):
    key = tmp_path / "key"
    for setting in {"commit.gpgsign": "true", "gpg.format": "ssh", "user.signingkey": key}.items():
        estate.git("config", *setting)
    before = estate.state()
    assert "commit.gpgsign" in estate.tool("fix", "--commit", status=2).stderr
    assert estate.state() == before

    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "signers").write_text("test@example.com " + key.with_suffix(".pub").read_text())
    estate.git("config", "gpg.ssh.allowedSignersFile", tmp_path / "signers")
    estate.migrate()
    tips = estate.tips()
    assert estate.migrate().stdout.count("up to date") == 2
    estate.tool("fix", "--commit")
    assert [estate.git("log", "-1", "--format=%G?", tip) for tip in ["HEAD", *tips.values()]] == ["G"] * 3
