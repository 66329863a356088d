"""A whole migration on a real forge."""

import urllib.error

from ci.checkout import FIXABLE
from estate import MIXED, TWO_FOLDERS, Estate
from forges.gitea_server import gitea, wait_for  # noqa: F401


def hosted(server, name, estate):
    """Gitea takes a repository for empty until it has worked through the first push."""
    estate.publish(server.add_repository(name))
    wait_for("the first push", lambda: not server.call("GET", f"/repos/{server.user}/{name}")["empty"])
    return estate


def merge(server, path, style):
    """Gitea refuses while it is still checking for conflicts."""
    try:
        server.call("POST", f"{path}/merge", {"Do": style, "delete_branch_after_merge": style == "squash"})
    except urllib.error.HTTPError as error:
        assert error.code == 405, error.read()
        return False
    return True


def test_open_update_and_merge_in_reverse(gitea, tmp_path, tool):  # noqa: F811
    estate = hosted(gitea, "migrated", Estate(tmp_path / "repo", tool, MIXED))
    path = f"/repos/{gitea.user}/migrated/pulls"

    def migrate(*arguments):
        done = estate.migrate(*arguments, env={"GITEA_TOKEN": gitea.token})
        assert gitea.token not in done.stdout + done.stderr
        return done.stdout

    def pulls():
        return {
            pull["number"]: (pull["head"]["label"], pull["body"]) for pull in gitea.call("GET", f"{path}?state=all")
        }

    migrate("--push")
    tips = estate.tips(remote=True)
    assert len(tips) == 6 and pulls() == {}
    migrate("--open-pr")
    opened = pulls()
    assert sorted(branch for branch, _ in opened.values()) == [f"dbt-idem/{name}" for name in tips]

    states = [line.split("  ")[-2].strip() for line in migrate("--open-pr").splitlines()[1:]]
    assert states == ["up to date"] * 6 and pulls() == opened and estate.tips(remote=True) == tips

    estate.move_base({"models/a/one.sql": FIXABLE.replace("amount", "amount, tax"), "models/b/four.sql": FIXABLE})
    migrate("--open-pr")
    assert pulls().keys() == opened.keys() and any("`four`" in body for _, body in pulls().values())
    assert all(
        estate.git("merge-base", "main", tip) == estate.git("rev-parse", "main") for tip in estate.tips(True).values()
    )

    for number in sorted(opened, reverse=True):
        wait_for("a merge", lambda n=number: merge(gitea, f"{path}/{n}", "squash" if n % 2 else "merge"))
    migrate("--open-pr")
    assert pulls().keys() == opened.keys() and estate.tips() == {}
    assert estate.tool("fix", "--dry-run").stdout != ""
    estate.git("pull")
    assert estate.tool("fix", "--dry-run").stdout == ""


def test_a_closed_draft_stays_closed_without_its_branch(gitea, tmp_path, tool):  # noqa: F811
    estate = hosted(gitea, "declined", Estate(tmp_path / "repo", tool, TWO_FOLDERS))
    path, token = f"/repos/{gitea.user}/declined/pulls", {"GITEA_TOKEN": gitea.token}
    estate.migrate("--open-pr", "--draft", env=token)
    assert gitea.call("PATCH", f"{path}/1", {"state": "closed"})["draft"]
    estate.git("push", "origin", ":dbt-idem/a")
    estate.git("branch", "-D", "dbt-idem/a")
    assert "was closed" in estate.migrate("--open-pr", env=token).stdout
    assert len(gitea.call("GET", f"{path}?state=all")) == 2 and set(estate.tips(remote=True)) == {"b"}
