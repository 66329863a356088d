"""The formats of `check`, read as their consumers read them."""

import json
import os
import re
from pathlib import Path
from urllib.parse import unquote

import jsonschema
import pytest
from checkout import BROKEN, FIXABLE, MACRO, NULLABLE_KEY, THROUGH_MACRO, UNFIXABLE, Checkout
from markdown_it import MarkdownIt

ALONE = {
    "models/plain_ends.sql": FIXABLE,
    "models/crlf.sql": "\ufeff" + FIXABLE.replace("\n", "\r\n"),
    "models/unended.sql": FIXABLE.rstrip(),
    "models/a b,c%/accents.sql": FIXABLE.replace("{% endif %}", "{% endif %} -- é😀"),
    "models/one_line.sql": "\ufeff" + FIXABLE.replace("\n", " "),
}
TIED = {"models/rekeyed.sql": NULLABLE_KEY, "models/caller.sql": THROUGH_MACRO, "macros/recent.sql": MACRO}
OTHERS = {
    "models/appends.sql": UNFIXABLE,
    "models/broken.sql": BROKEN,
    "models/typo.sql": "{# dbt-idem: ignore[x`@all\n::error::<b>|y] #}\n" + FIXABLE,
}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory, tool):
    return Checkout(tmp_path_factory.mktemp("formats") / "repository", tool, ALONE | TIED | OTHERS)


def output(checkout, name, cwd=None):
    return checkout.tool("check", "--notes", "--format", name, status=1, cwd=cwd).stdout


@pytest.fixture(scope="module")
def places(checkout):
    """The path, line and rule of all that every format must list."""
    models = json.loads(output(checkout, "json"))["models"]
    listed = [(model["path"], found["line"], found["rule"]) for model in models for found in model["findings"]]
    listed += [(model["path"], model["error"]["line"], "not-analysed") for model in models if model["error"]]
    undecided = [model for model in models if model["verdict"] == "undecided" and model["undecided"]]
    listed += [(model["path"], model["undecided"]["line"], "undecided") for model in undecided]
    return sorted([*listed, ("models/typo.sql", 1, "invalid-suppression")])


def splice(text, start, end, new):
    """Replaces the text between two places, each a line and a column from 1. Takes text or bytes."""
    lines = text.splitlines(keepends=True)
    first, last = (sum(map(len, lines[: line - 1])) + column - 1 for line, column in (start, end))
    return text[:first] + new + text[last:]


def test_concise(checkout, places):
    lines = [re.match(r"(.+?):(\d+):\d+: ([a-z-]+): ", line) for line in output(checkout, "concise").splitlines()]
    assert sorted((line[1], int(line[2]), line[3]) for line in lines) == places


def test_sarif_fits_its_schema_and_its_fixes_are_whole(checkout, places):
    schema = os.environ.get("SARIF_SCHEMA") or pytest.fail("no SARIF schema: run the tests with tests/run")
    log = json.loads(output(checkout, "sarif", cwd=checkout.root / "models"))
    jsonschema.validate(log, json.loads(Path(schema).read_text()))
    [run], listed, fixed = log["runs"], [], []
    assert {result["ruleId"] for result in run["results"]} <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    for result in run["results"]:
        location = result["locations"][0]["physicalLocation"]
        assert " " not in location["artifactLocation"]["uri"]
        path = unquote(location["artifactLocation"]["uri"])
        listed.append((path, location["region"]["startLine"], result["ruleId"]))
        for fix in result.get("fixes", []):
            [replacement] = fix["artifactChanges"][0]["replacements"]
            ends = [[replacement["deletedRegion"][end + key] for key in ("Line", "Column")] for end in ("start", "end")]
            new = splice(checkout.read(path).lstrip("\ufeff"), *ends, replacement["insertedContent"]["text"])
            assert new == checkout.fixed(path).lstrip("\ufeff")
            fixed.append(path)
    assert sorted(listed) == places
    assert sorted(path for path in fixed if path not in OTHERS) == sorted(ALONE)


def test_rdjson_counts_bytes_and_its_suggestions_are_whole(checkout, places):
    listed, fixed = [], []
    for found in json.loads(output(checkout, "rdjson"))["diagnostics"]:
        path = found["location"]["path"]
        listed.append((path, found["location"]["range"]["start"]["line"], found["code"]["value"]))
        for suggestion in found["suggestions"]:
            ends = [(end["line"], end["column"]) for end in suggestion["range"].values()]
            new = splice(checkout.read(path).encode(), *ends, suggestion["text"].encode())
            assert new.decode() == checkout.fixed(path)
            fixed.append(path)
    assert sorted(listed) == places
    assert sorted(path for path in fixed if path not in OTHERS) == sorted(ALONE)


def test_github_has_one_command_a_line(checkout, places):
    listed = []
    for line in output(checkout, "github", cwd=checkout.root / "models").splitlines():
        properties = dict(
            pair.split("=") for pair in re.fullmatch(r"::(?:error|warning|notice) ([^:]+)::.+", line)[1].split(",")
        )
        listed.append((unquote(properties["file"]), int(properties["line"]), properties["title"][10:-1]))
    assert sorted(listed) == places


def test_gitlab_fingerprints_differ_and_hold_when_lines_move(checkout, places):
    issues = json.loads(output(checkout, "gitlab"))
    listed = [(one["location"]["path"], one["location"]["lines"]["begin"], one["check_name"]) for one in issues]
    assert sorted(listed) == places
    assert all(one["description"] and one["severity"] in ("info", "minor", "major", "critical") for one in issues)
    fingerprints = {one["fingerprint"] for one in issues}
    assert len(fingerprints) == len(issues)
    checkout.write({"models/plain_ends.sql": "\n\n" + FIXABLE})
    moved = json.loads(output(checkout, "gitlab"))
    checkout.git("reset", "--hard")
    assert {one["fingerprint"] for one in moved} == fingerprints


def test_markdown_keeps_a_models_text_as_text(checkout, places):
    html = MarkdownIt("commonmark").enable("table").render(output(checkout, "markdown"))
    assert all(f"<code>{path}:{line}</code>" in html for path, line, _ in places)
    prose = re.sub(r"<code.*?</code>", "", html, flags=re.DOTALL)
    assert "@all" not in prose and "<b>" not in prose
