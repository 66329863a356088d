"""`check` as a CI job uses it: what it selects, what it leaves out, and how it ends."""

import json

import pytest
from checkout import BROKEN, CONFIG, FIXABLE, MACRO, QUERY, THROUGH_MACRO, UNFIXABLE, VIEW, Checkout


@pytest.fixture
def make(tmp_path, tool):
    return lambda files, **options: Checkout(tmp_path / "repository", tool, files, **options)


def found(checkout, *arguments):
    report = json.loads(checkout.tool("check", "--format", "json", *arguments, status=None).stdout)
    return {model["name"]: {finding["rule"] for finding in model["findings"]} for model in report["models"]}


@pytest.mark.parametrize(
    ("model", "statuses"), [(FIXABLE, [1, 1, 1]), (UNFIXABLE, [0, 1, 1]), (BROKEN, [0, 0, 1]), (VIEW, [0, 0, 0])]
)
def test_each_level_of_fail_on_adds_to_the_last(make, model, statuses):
    checkout = make({"models/events.sql": model})
    for level, status in zip(["fixable", "any", "unanalysed"], statuses, strict=True):
        checkout.tool("check", "--fail-on", level, status=status)
    checkout.tool("check", status=statuses[1])


def test_statistics_count_each_rule(make):
    checkout = make({"models/a.sql": FIXABLE, "models/b.sql": FIXABLE, "models/c.sql": BROKEN})
    rows = [line.split() for line in checkout.tool("check", "--statistics", status=1).stdout.splitlines()]
    assert ["2", "missing-dedup", "2", "0", "0", "warning"] in rows
    assert ["1", "not-analysed", "0", "0", "1", "warning"] in rows
    as_json = checkout.tool("check", "--statistics", "--format", "json", status=1)
    assert len(json.loads(as_json.stdout)["models"]) == 3
    assert "missing-dedup" in as_json.stderr


YAML = "models:\n  - name: a\n    description: {}\n  - name: b\n"
MACROS = MACRO + "{% macro other() %}1{% endmacro %}\n"
PROJECT = {
    "models/a.sql": FIXABLE,
    "models/b.sql": FIXABLE.replace("'events'", "'clicks'"),
    "models/c.sql": THROUGH_MACRO.replace("recent", "outer"),
    "macros/inner.sql": MACROS,
    "macros/outer.sql": "{% macro outer() %}{{ recent() }}{% endmacro %}\n",
    "models/schema.yml": YAML.format("old"),
}


@pytest.mark.parametrize(
    ("change", "models"),
    [
        ({"models/a.sql": FIXABLE + "\n"}, "a"),
        ({"models/new/d.sql": FIXABLE}, "d"),
        ({"models/a.sql": None}, ""),
        ({"macros/inner.sql": MACROS.replace(">", " >")}, "c"),
        ({"macros/inner.sql": MACROS.replace("}1{", "}2{")}, ""),
        ({"macros/inner.sql": None}, "c"),
        ({"models/schema.yml": YAML.format("new")}, "a"),
        ({"models/schema.yml": None}, "ab"),
        ({"models/sources.yml": "sources:\n  - name: raw\n    tables:\n      - name: clicks\n"}, "b"),
        ({"dbt_project.yml": "name: shop\nvars: {x: 1}\n"}, "abc"),
        ({"dbt_project.yml": "# A comment\nname: shop\n"}, ""),
        ({"README.md": "Hello\n"}, ""),
    ],
)
def test_changed_since_takes_the_affected_models(make, change, models):
    checkout = make(PROJECT)
    checkout.write(change)
    assert set(found(checkout, "--changed-since", "main")) == set(models)
    checkout.branch({})
    assert set(found(checkout, "--changed-since", "main")) == set(models)


def test_changed_since_leaves_out_what_the_base_did_later_and_fix_takes_it_too(make):
    checkout = make({"dbt/models/a.sql": FIXABLE, "dbt/models/b.sql": FIXABLE}, project="dbt")
    checkout.branch({"dbt/models/a.sql": FIXABLE + "\n"})
    checkout.git("switch", "main")
    checkout.commit({"dbt/models/b.sql": FIXABLE + "\n"})
    checkout.git("switch", "change")
    checkout.tool("fix", "--changed-since", "main", cwd=checkout.root / "dbt")
    assert checkout.git("diff", "--name-only") == "dbt/models/a.sql"
    assert "`mian` names no commit" in checkout.tool("check", "--changed-since", "mian", status=2).stderr


def test_a_macro_or_yaml_path_means_the_models_that_it_affects(make):
    checkout = make({**PROJECT, "analyses/x.sql": VIEW, "tests/fixture.yml": "a: 1\n"})
    assert set(found(checkout, "macros/inner.sql")) == {"c"}
    assert set(found(checkout, "models/schema.yml")) == {"a", "b"}
    assert set(found(checkout, "dbt_project.yml")) == {"a", "b", "c"}
    checkout.tool("check", "analyses/x.sql", "tests/fixture.yml")
    checkout.tool("check", "analyses", status=2)


def test_a_macro_outside_the_project_that_uses_it_means_its_models_too(make):
    manifest = "name: shop\nmacro-paths: [../shared]\n"
    files = {"dbt/dbt_project.yml": manifest, "dbt/models/a.sql": THROUGH_MACRO, "dbt/models/b.sql": FIXABLE}
    checkout = make({**files, "shared/recent.sql": MACRO, "template/dbt_project.yml": "{{"}, project="dbt")
    assert set(found(checkout, "shared/recent.sql")) == {"a"}


def test_a_baseline_holds_when_lines_and_files_move_and_hides_nothing_new(make):
    checkout = make({"models/a.sql": FIXABLE, "models/broken.sql": BROKEN})
    checkout.tool("check", "--write-baseline", "base.json")
    assert json.loads(checkout.read("base.json"))["version"] == 1
    checkout.write({"models/a.sql": None, "models/moved/a.sql": "-- One\n-- Two\n" + FIXABLE})
    checkout.tool("check", "--baseline", "../base.json", "--fail-on", "unanalysed", cwd=checkout.root / "models")
    checkout.write({"models/b.sql": FIXABLE})
    lines = checkout.tool("check", "--baseline", "base.json", "--format", "concise", status=1).stdout.splitlines()
    assert {line.split(":")[0] for line in lines} == {"models/b.sql"}


def test_writing_a_baseline_for_some_models_keeps_the_others(make):
    checkout = make({"models/a.sql": FIXABLE, "models/b.sql": FIXABLE})
    checkout.tool("check", "--write-baseline", "base.json")
    checkout.tool("fix", "models/a.sql")
    checkout.tool("check", "models/a.sql", "--write-baseline", "base.json")
    written = checkout.read("base.json")
    assert list(json.loads(written)["models"]) == ["models/b.sql"]
    for narrowing in (["--rules", "empty-target"], ["--select", "a"], ["--changed-since", "HEAD"]):
        checkout.tool("check", *narrowing, "--write-baseline", "base.json")
        assert checkout.read("base.json") == written
    checkout.write({"models/b.sql": VIEW})
    checkout.tool("check", "--write-baseline", "base.json")
    assert json.loads(checkout.read("base.json"))["models"] == {}


@pytest.mark.parametrize(("text", "cause"), [('{"version": 2}', "version 2"), ("name: shop", "not a baseline")])
def test_a_file_that_is_no_baseline_is_refused_and_kept(make, text, cause):
    checkout = make({"base.json": text})
    for flag in ["--baseline", "--write-baseline"]:
        error = checkout.tool("check", flag, "base.json", status=2).stderr
        assert "base.json" in error and cause in error
    assert checkout.read("base.json") == text


def test_a_suppressed_rule_holds_back_the_fixes_that_need_it(make):
    checkout = make({"models/a.sql": "{#- dbt-idem: ignore[Missing-Dedup] the loader dedups -#}\n" + FIXABLE})
    assert "missing-dedup" not in found(checkout)["a"]
    checkout.tool("fix")
    assert "row_number" not in checkout.read("models/a.sql")
    assert "dateadd" not in checkout.read("models/a.sql")
    assert "missing-lookback" in found(checkout)["a"]


def test_suppressing_every_finding_passes(make):
    checkout = make({"models/a.sql": FIXABLE})
    model = f"{{# dbt-idem: ignore[{', '.join(found(checkout)['a'])}] known #}}\r\n{FIXABLE}"
    checkout.write({"models/a.sql": model})
    checkout.tool("check")
    checkout.tool("fix")
    assert checkout.read("models/a.sql") == model


@pytest.mark.parametrize(
    ("comment", "says"),
    [
        ("{# dbt-idem: ignore[missing-dedupe] #}", "did you mean `missing-dedup`"),
        ("{# dbt-idem: ignore #}", "names no rule"),
        ("-- dbt-idem: ignore[missing-dedup]", "must be a Jinja comment"),
    ],
)
def test_a_suppression_that_cannot_be_read_is_reported_and_stops_the_fix(make, comment, says):
    checkout = make({"models/a.sql": f"{comment}\n{FIXABLE}"})
    output = checkout.tool("check", status=1).stdout
    assert "models/a.sql:1:1: invalid-suppression" in output and says in output
    checkout.tool("fix")
    assert checkout.git("status", "--short") == ""


def test_an_unused_suppression_is_reported_unless_its_rule_is_off(make):
    checkout = make({"models/a.sql": "{# dbt-idem: ignore[missing-dedup, volatile-key] #}\n" + CONFIG + QUERY})
    output = checkout.tool("check", "--format", "concise", status=1).stdout
    assert output.count("unused-suppression") == 1 and "`volatile-key`" in output
    checkout.tool("check", "--ignore-rules", "volatile-key")
