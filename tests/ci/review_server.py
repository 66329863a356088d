"""Stand-ins for the review APIs of GitHub and GitLab, on loopback, over a real git repository.

They take their hunks from `git diff`, and refuse what the vendors' documentation says is refused.
"""

import itertools
import json
import re
from urllib.parse import parse_qs, urlsplit

from checkout import git
from loopback import Server
from markdown_it import MarkdownIt

TOKEN = "t0ken-of-the-test"
PERSON = {"id": 1, "type": "User"}
TOOL = {"id": 2, "type": "Bot"}


class Refused(Exception):
    pass


def demand(condition, status, message):
    if not condition:
        raise Refused(status, message)


class Forge(Server):
    """Pull request 7, from the branch `change` into `main`. A comment on lines has a `path`; a reply has a `parent`."""

    def __init__(self, checkout):
        self.root, self.comments, self.writes, self.ids = checkout.root, [], [], itertools.count(1)
        self.is_read_only = False
        self.too_large = set()
        self.fails_after_write = False
        super().__init__()

    def respond(self, request):
        status, body, link = self.handle(request)
        return status, {"Link": link} if link else {}, b"" if body is None else json.dumps(body).encode()

    def handle(self, request):
        url, method = urlsplit(request.path), request.command
        body = json.loads(request.rfile.read(int(request.headers.get("Content-Length", 0))) or "null")
        try:
            demand(request.headers["Authorization"] == f"Bearer {TOKEN}", 401, "Bad credentials")
            if method != "GET":
                demand(not self.is_read_only, 403, "Resource not accessible by integration")
                self.writes.append((method, url.path))
            answer = self.route(f"{method} {url.path.removeprefix(self.prefix)}", body)
            if method == "POST" and self.fails_after_write:
                raise Refused(502, "Bad gateway")
        except Refused as refusal:
            return refusal.args[0], {"message": refusal.args[1]}, None
        if not isinstance(answer, list):
            return 200, answer, None
        page = int(parse_qs(url.query).get("page", ["1"])[0])
        link = f'<{self.url}{url.path}?page={page + 1}>; rel="next"' if len(answer) > page * 20 else None
        return 200, answer[(page - 1) * 20 : page * 20], link

    def commits(self):
        """The fork point, the tip of the target, and the head."""
        return (git(self.root, "merge-base", "main", "change") + git(self.root, "rev-parse", "main", "change")).split()

    def hunks(self):
        """For each file's old and new name, its hunks. A hunk maps new line numbers to old ones, or None if added."""
        files = {}
        for part in git(self.root, "diff", "--no-prefix", "main...change").split("\ndiff --git "):
            names = re.search(r"^--- (.*?)\t?\n\+\+\+ (.*?)\t?$", part, re.MULTILINE)
            for text in part.split("\n@@ ")[1:]:
                header, *lines = text.split("\n")
                old, new = (itertools.count(int(number)) for number in re.findall(r"[-+](\d+)", header)[:2])
                hunk = {}
                for sign in (line[:1] for line in lines):
                    number = next(old) if sign in (" ", "-") else None
                    if sign in (" ", "+"):
                        hunk[next(new)] = number
                files.setdefault(names[2], (names[1].replace("/dev/null", names[2]), []))[1].append(hunk)
        return {name: file for name, file in files.items() if name not in self.too_large}

    def add(self, body, user=TOOL, **fields):
        demand(0 < len(body) <= 65536, 422, "Body is too long")
        self.comments.append({"id": next(self.ids), "body": body, "user": user, **fields})
        return self.comments[-1]

    def change(self, number, body):
        """Edits a comment, or deletes it."""
        comment = next((comment for comment in self.comments if comment["id"] == int(number)), None)
        demand(comment, 404, "Not Found")
        if body is None:
            return self.comments.remove(comment)
        demand(len(body["body"]) <= 65536, 422, "Body is too long")
        return comment.update(body) or comment

    def on_lines(self):
        return [comment for comment in self.comments if "path" in comment]

    def general(self):
        return [comment for comment in self.comments if "path" not in comment and "parent" not in comment]

    def suggestions(self):
        """What each file would be after a click on its suggestion.

        This is GitLab's way: the block's text, as Markdown gives it, then the line break of the last replaced line.
        """
        applied = {}
        for comment in self.on_lines():
            for block in MarkdownIt("commonmark").parse(comment["body"]):
                if block.type == "fence" and block.info.startswith("suggestion"):
                    assert comment["path"] not in applied, "a plan is split over several suggestions"
                    first, last = self.replaced_lines(comment, block.info)
                    lines = git(self.root, "show", f"change:{comment['path']}").splitlines(keepends=True)
                    ending = lines[last - 1][len(lines[last - 1].rstrip("\r\n")) :]
                    lines[first - 1 : last] = [block.content.removesuffix("\n") + ending]
                    applied[comment["path"]] = "".join(lines)
        return applied


class GitHub(Forge):
    prefix = "/repos/acme/shop"

    def environment(self, folder):
        _, target, head = self.commits()
        event = {"pull_request": {"number": 7, "head": {"sha": head}, "base": {"sha": target}}}
        (folder / "event.json").write_text(json.dumps(event))
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.url,
            "GITHUB_REPOSITORY": "acme/shop",
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
            "GITHUB_TOKEN": TOKEN,
        }

    def route(self, request, body):
        fork, target, head = self.commits()
        if found := re.fullmatch(r"(PATCH|DELETE) /(issues|pulls)/comments/(\d+)", request):
            listed = self.general() if found[2] == "issues" else self.on_lines()
            demand(any(comment["id"] == int(found[3]) for comment in listed), 404, "Not Found")
            return self.change(found[3], body)
        match request:
            case "GET /user":
                raise Refused(403, "Resource not accessible by integration")
            case "GET /pulls/7":
                return {"head": {"sha": head}, "base": {"sha": target}}
            case "GET /issues/7/comments":
                return self.general()
            case "POST /issues/7/comments":
                return self.add(body["body"])
            case "GET /pulls/7/comments":
                replies = [{**one, "in_reply_to_id": one["parent"]} for one in self.comments if "parent" in one]
                return self.on_lines() + replies
            case "POST /pulls/7/comments":
                return self.review(body.pop("commit_id"), [body])
            case "POST /pulls/7/reviews":
                demand(body["event"] == "COMMENT" and body["body"], 422, "A review needs an event and a body")
                return self.review(body["commit_id"], body["comments"])
        demand(request == f"GET /compare/{target}...{head}", 404, "Not Found")
        return {"merge_base_commit": {"sha": fork}}

    def review(self, commit, comments):
        demand(commit == self.commits()[2], 422, "commit_id is not part of the pull request")
        files = self.hunks()
        for one in comments:
            first = one.get("start_line", one["line"])
            demand("start_line" not in one or first < one["line"] and one["start_side"] == "RIGHT", 422, "start_line")
            hunks = files.get(one["path"], ("", []))[1]
            is_inside = any(first in hunk and one["line"] in hunk for hunk in hunks)
            demand(is_inside and one["side"] == "RIGHT", 422, "Line must be part of the same hunk")
        return {"comments": [self.add(**one) for one in comments]}

    def replaced_lines(self, comment, info):
        assert info == "suggestion"
        return comment.get("start_line", comment["line"]), comment["line"]


class GitLab(Forge):
    prefix = "/api/v4/projects/acme%2Fdata%2Fshop/merge_requests/7"

    def environment(self, _folder):
        fork, _, head = self.commits()
        return {
            "GITLAB_CI": "true",
            "CI_API_V4_URL": f"{self.url}/api/v4",
            "CI_MERGE_REQUEST_PROJECT_PATH": "acme/data/shop",
            "CI_MERGE_REQUEST_IID": "7",
            "CI_MERGE_REQUEST_DIFF_BASE_SHA": fork,
            "CI_COMMIT_SHA": head,
            "GITLAB_TOKEN": TOKEN,
        }

    def route(self, request, body):
        refs = dict(zip(["base_sha", "start_sha", "head_sha"], self.commits(), strict=True))
        if found := re.fullmatch(r"(PUT|DELETE) /discussions/d\d+/notes/(\d+)", request):
            return self.change(found[2], body)
        match request:
            case "GET /api/v4/user":
                return TOOL
            case "GET ":
                return {"diff_refs": refs}
            case "POST /notes":
                return self.add(body["body"])
            case "GET /discussions":
                return [self.discussion(comment["id"]) for comment in self.comments if "parent" not in comment]
        demand(request == "POST /discussions", 404, "404 Not found")
        position = body["position"]
        demand(position.items() >= {**refs, "position_type": "text"}.items(), 400, "position is incomplete")
        old_path, hunks = self.hunks().get(position["new_path"], ("", []))
        is_shown = any((position["new_line"], position.get("old_line")) in hunk.items() for hunk in hunks)
        demand(is_shown and position["old_path"] == old_path, 400, "line_code must be a valid line code")
        return self.add(body["body"], path=position["new_path"], line=position["new_line"], position=position)

    def discussion(self, number):
        notes = [note for note in self.comments if number in (note["id"], note.get("parent"))]
        return {"id": f"d{number}", "notes": [{**note, "author": note["user"], "system": False} for note in notes]}

    def replaced_lines(self, comment, info):
        above, below = map(int, re.fullmatch(r"suggestion:-(\d+)\+(\d+)", info).groups())
        return comment["line"] - min(above, 100), comment["line"] + min(below, 100)
