"""`suggest` against a real Gitea."""

from checkout import FIXABLE, Checkout, git
from forges.gitea_server import gitea, wait_for  # noqa: F401


def test_comment_run_again_push_the_fix_and_the_comments_clear(gitea, tmp_path, tool):  # noqa: F811
    url, api = gitea.add_repository("suggested"), f"/repos/{gitea.user}/suggested"
    checkout = Checkout(tmp_path / "author", tool)
    checkout.branch({"models/events.sql": FIXABLE, "models/discussed.sql": FIXABLE})
    checkout.git("push", url, "main", "change")
    wait_for("the branches", lambda: len(gitea.call("GET", f"{api}/branches") or []) == 2)
    gitea.call("POST", f"{api}/pulls", {"title": "Add events", "head": "change", "base": "main"})
    git(tmp_path, "clone", "--depth=1", "--branch=change", url, "job")
    job = {
        "GITEA_ACTIONS": "true",
        "GITHUB_ACTIONS": "true",
        "GITHUB_API_URL": f"{gitea.url}/api/v1",
        "GITHUB_REPOSITORY": f"{gitea.user}/suggested",
        "GITHUB_REF": "refs/pull/1/head",
        "GITHUB_TOKEN": gitea.add_user("checker"),
    }

    def comments():
        reviews = gitea.call("GET", f"{api}/pulls/1/reviews")
        on_lines = [
            one for review in reviews for one in gitea.call("GET", f"{api}/pulls/1/reviews/{review['id']}/comments")
        ]
        return gitea.call("GET", f"{api}/issues/1/comments"), on_lines

    def suggest():
        checkout.tool("suggest", cwd=tmp_path / "job", env=job)
        return comments()

    [summary], on_lines = first = suggest()
    assert summary["body"].count("```diff") == 2
    assert [one["path"] for one in on_lines] == ["models/discussed.sql", "models/events.sql"]
    assert suggest() == first

    reply = {"path": "models/discussed.sql", "new_position": on_lines[0]["position"], "body": "Why?"}
    gitea.call("POST", f"{api}/pulls/1/reviews", {"event": "COMMENT", "comments": [reply]})

    def push_fix(name):
        checkout.commit({name: checkout.fixed(name)})
        checkout.git("push", url, "change")
        head = checkout.git("rev-parse", "HEAD")
        wait_for("the new head", lambda: gitea.call("GET", f"{api}/pulls/1")["head"]["sha"] == head)

    push_fix("models/events.sql")
    [updated], _ = suggest()
    assert updated["id"] == summary["id"] and "events.sql" not in updated["body"]
    push_fix("models/discussed.sql")
    general, left = suggest()
    assert general == []
    assert [(one["path"], one["user"]["login"]) for one in left] == [
        ("models/discussed.sql", "checker"),
        ("models/discussed.sql", gitea.user),
    ]
