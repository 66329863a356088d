"""Stand-ins for the pull request APIs of GitHub and GitLab, on loopback, over a bare repository.

A request that the vendor's description does not allow is answered with 400, and is kept in `violations`.
"""

import functools
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import jsonschema
from ci.checkout import git
from loopback import Server

TOKEN = "t0ken-of-the-test"


@dataclass
class Answer(Exception):
    status: int
    body: object
    headers: dict = field(default_factory=dict)


@dataclass
class Pull:
    number: int
    branch: str
    base: str
    title: str
    body: str
    state: str = "open"
    is_draft: bool = False
    is_from_fork: bool = False


class Forge(Server):
    """`faults` holds (method, answer, whether the request is carried out first), for the next requests."""

    def __init__(self, origin):
        self.origin, self.pulls, self.requests, self.faults, self.violations = origin, [], [], [], []
        self.page_size = 100
        super().__init__()

    def respond(self, request):
        answer = self.handle(request)
        return None if answer.status == 0 else (answer.status, answer.headers, json.dumps(answer.body).encode())

    def add(self, *values, **named):
        self.pulls.append(Pull(len(self.pulls) + 1, *values, **named))
        return self.pulls[-1]

    def writes(self):
        return [method for method in self.requests if method != "GET"]

    def handle(self, request):
        url, method = urlsplit(request.path), request.command
        body = json.loads(request.rfile.read(int(request.headers.get("Content-Length", 0))) or "null")
        self.requests.append(method)
        fault = self.faults.pop(0) if self.faults and self.faults[0][0] == method else None
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return Answer(401, {"message": f"Bad credentials: {request.headers['Authorization']}"})
        if fault and not fault[2]:
            return fault[1]
        try:
            found = re.fullmatch(re.escape(self.collection) + r"(?:/(\d+))?", url.path)
            assert found, f"no such path: {url.path}"
            assert body is None or request.headers["Content-Type"] == "application/json"
            query, pull = dict(parse_qsl(url.query, strict_parsing=bool(url.query))), found[1]
            self.validate(method, bool(pull), query, body, request.headers)
            if pull:
                answer = Answer(200, self.shown(self.edit(self.pulls[int(pull) - 1], body)))
            else:
                answer = self.page(url, query) if method == "GET" else Answer(201, self.shown(self.create(body)))
        except Answer as refusal:
            answer = refusal
        except (AssertionError, LookupError, jsonschema.ValidationError) as violation:
            self.violations.append(f"{method} {request.path}: {violation!r}")
            answer = Answer(400, {"message": repr(violation)})
        return fault[1] if fault else answer

    def page(self, url, query):
        pulls, page = self.listed(query), int(query.get("page", 1))
        size = min(int(query.get("per_page", 20)), self.page_size)
        link = f'<{self.url}{url.path}?{urlencode({**query, "page": page + 1})}>; rel="next"'
        headers = {"Link": link} if len(pulls) > page * size else {}
        return Answer(200, [self.shown(pull) for pull in pulls[(page - 1) * size : page * size]], headers)

    def can_merge(self, branch, base):
        """Both exist, and the branch has commits of its own."""
        names = git(self.origin, "branch", "--format=%(refname:short)").split()
        return branch in names and base in names and git(self.origin, "rev-list", f"{base}..{branch}")

    def is_open(self, branch):
        return any(pull.branch == branch and pull.state == "open" and not pull.is_from_fork for pull in self.pulls)


@functools.cache
def openapi():
    assert "GITHUB_OPENAPI" in os.environ, "use tests/run, or source tests/setup/github-api.sh"
    return json.loads(Path(os.environ["GITHUB_OPENAPI"]).read_bytes())


def resolved(node):
    return functools.reduce(dict.get, node["$ref"].split("/")[1:], openapi()) if "$ref" in node else node


class GitHub(Forge):
    api, repository, variable = "/api/v3", "acme/dbt", "GH_ENTERPRISE_TOKEN"
    collection = "/api/v3/repos/acme/dbt/pulls"
    edits_with = "PATCH"

    def validate(self, method, is_one, query, body, headers):
        assert headers["User-Agent"] and headers["Accept"] == "application/vnd.github+json"
        operation = openapi()["paths"]["/repos/{owner}/{repo}/pulls" + "/{pull_number}" * is_one][method.lower()]
        declared = {
            one["name"]: one["schema"] for one in map(resolved, operation["parameters"]) if one["in"] == "query"
        }
        for name, value in query.items():
            jsonschema.validate(int(value) if declared[name]["type"] == "integer" else value, declared[name])
        if body is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            jsonschema.validate(body, {**schema, "additionalProperties": False})
            self.demand(len(body.get("body", "")) <= 65536, "body is too long (maximum is 65536 characters)")
            self.demand(len(body.get("title", "")) <= 256, "title is too long (maximum is 256 characters)")

    def demand(self, condition, message):
        if not condition:
            errors = [{"resource": "PullRequest", "code": "custom", "message": message}]
            raise Answer(422, {"message": "Validation Failed", "errors": errors})

    def listed(self, query):
        owner, branch = query["head"].split(":")
        states = {"open": ["open"], "closed": ["closed", "merged"], "all": ["open", "closed", "merged"]}
        pulls = [pull for pull in self.pulls if pull.branch == branch and owner == "acme"]
        return [pull for pull in reversed(pulls) if pull.state in states[query.get("state", "open")]]

    def create(self, body):
        self.demand(self.can_merge(body["head"], body["base"]), "No commits between the base and the head")
        self.demand(not self.is_open(body["head"]), f"A pull request already exists for acme:{body['head']}.")
        return self.add(body["head"], body["base"], body["title"], body["body"], is_draft=body.get("draft", False))

    def edit(self, pull, body):
        pull.body, pull.title, pull.state = (body.get(key, getattr(pull, key)) for key in ("body", "title", "state"))
        return pull

    def shown(self, pull):
        shown = {
            "number": pull.number,
            "html_url": f"{self.url}/acme/dbt/pull/{pull.number}",
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": "2024-01-01T00:00:00Z" if pull.state == "merged" else None,
            "body": pull.body or None,
            "head": {"ref": pull.branch, "repo": {"id": 1 + pull.is_from_fork}},
            "base": {"ref": pull.base, "repo": {"id": 1}},
        }
        assert set(shown) <= set(openapi()["components"]["schemas"]["pull-request-simple"]["required"])
        return shown


class GitLab(Forge):
    api, repository, variable = "/api/v4", "acme/data/dbt", "GITLAB_TOKEN"
    collection = "/api/v4/projects/acme%2Fdata%2Fdbt/merge_requests"
    edits_with = "PUT"

    def validate(self, method, is_one, query, body, headers):
        required, optional = {
            ("GET", False): (set(), {"state", "source_branch", "page", "per_page"}),
            ("POST", False): ({"source_branch", "target_branch", "title"}, {"description"}),
            ("PUT", True): (set(), {"description", "title"}),
        }[method, is_one]
        given = {**query, **(body or {})}
        assert required <= set(given) <= required | optional
        assert given.get("state", "all") in ("all", "opened", "closed", "locked", "merged")
        assert len(given.get("description", "")) <= 1048576 and len(given.get("title", "")) <= 255
        assert not re.search(r"^/[a-z]", given.get("description", ""), re.MULTILINE), "it would run a quick action"

    def listed(self, query):
        pulls = [pull for pull in reversed(self.pulls) if pull.branch == query.get("source_branch", pull.branch)]
        return [pull for pull in pulls if query.get("state", "all") in ("all", self.shown(pull)["state"])]

    def create(self, body):
        if not self.can_merge(body["source_branch"], body["target_branch"]):
            raise Answer(400, {"message": {"source_branch": ["does not exist"]}})
        if self.is_open(body["source_branch"]):
            raise Answer(409, {"message": ["Another open merge request already exists for this source branch"]})
        values = body["source_branch"], body["target_branch"], body["title"], body["description"].rstrip()
        return self.add(*values, is_draft=body["title"].startswith("Draft:"))

    def edit(self, pull, body):
        pull.body, pull.title = body.get("description", pull.body).rstrip(), body.get("title", pull.title)
        return pull

    def shown(self, pull):
        return {
            "id": 1000 + pull.number,
            "iid": pull.number,
            "web_url": f"{self.url}/acme/data/dbt/-/merge_requests/{pull.number}",
            "state": pull.state.replace("open", "opened"),
            "description": pull.body or None,
            "source_branch": pull.branch,
            "source_project_id": 1 + pull.is_from_fork,
            "target_project_id": 1,
        }
