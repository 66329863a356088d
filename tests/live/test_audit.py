"""`dbt-idem audit`, with real dbt. On PostgreSQL it runs as a role that can only SELECT."""

import html
import json
import os
import re
import subprocess
import uuid

import jsonschema
import pytest
from conftest import TESTS
from shop import MERGED, NEWER, ORDERS, shop
from test_verify import DBT, model, schemas, tables

COUNTS = ["rows", "duplicates", "null_keys", "missing", "stale", "extra", "pending"]
MARKUP = "<img src=x onerror=alert(1)>"
SECRET = "hunter2-s3cret"


def counts(audited):
    return [audited[name] for name in COUNTS]


def audit(project, *arguments, **options):
    return project.tool("audit", "--target", "dev", "--dbt", project.root / "dbt", *arguments, **options)


def by_name(done):
    return {model["name"]: model for model in json.loads(done.stdout)["models"]}


def counting_starts(project):
    project.write("dbt", f'#!/bin/sh\necho "$1" >> starts\nexec "{DBT}" "$@"\n')
    (project.root / "dbt").chmod(0o755)
    return project


@pytest.fixture(scope="module")
def audited(make_project, warehouse):
    """A whole audit of the shop, and of some models that cannot be compared."""
    project = counting_starts(shop(make_project, warehouse))
    plain = model("order_id, updated_at", NEWER, MERGED, ORDERS)
    made = "run_query(\"select 'delete ' || 'from raw.lines'\").columns[0].values()[0]"
    others = {
        "a_broken": plain.replace("order_id,", "no_such_function(order_id) as order_id,"),
        "writer": "{% do run_query('delete from raw.lines') %}" + plain,
        "sly": "{% if execute %}{% do run_query(" + made + ") %}{% endif %}" + plain,
        "by_flag": plain.replace(ORDERS, "(from_all{{ '' if flags.FULL_REFRESH else ' limit 1' }}) o").replace(
            "from_all", f"select * from {ORDERS}"
        ),
        "unbuilt": "{{ config(schema='elsewhere', post_hook='drop table raw.lines') }}" + plain,
    }
    for name, text in others.items():
        project.write(f"models/{name}.sql", text)
        if name != "unbuilt":
            project.sql(f"create table analytics.{name} as select order_id, updated_at from analytics.orders")
    if warehouse == "postgres":
        reader = f"reader_{uuid.uuid4().hex}"
        project.sql(f"""
            create role {reader} login; revoke all on database {project.output["dbname"]} from public;
            grant connect on database {project.output["dbname"]} to {reader};
            grant usage on schema raw, analytics to {reader};
            grant select on all tables in schema raw, analytics to {reader}
        """)
        project.write("profiles.yml", project.read("profiles.yml").replace("user: postgres", f"user: {reader}"))
    before = tables(project), schemas(project)
    done = audit(project, "--format", "json", "--write-facts", status=2)
    assert (tables(project), schemas(project)) == before
    return project, by_name(done), done.stderr


def test_each_kind_of_wrong_row_is_counted(audited):
    project, models, _ = audited
    assert project.read("starts").split() == ["parse", "run"]
    assert counts(models["orders"]) == [101, 2, 0, 2, 2, 1, 1]
    assert counts(models["shops"]) == [3, 1, 2, 0, 0, 0, 0]
    assert counts(models["by_day"]) == [14, 1, 0, 1, 1, 2, 0]
    wrong = [model["wrong"] for model in models.values()]
    assert wrong == sorted(wrong, reverse=True) and models["orders"]["wrong"] == 7
    assert {"day": "2024-03-31", "duplicates": 0, "missing": 1, "stale": 0, "extra": 0} in models["orders"]["by_day"]


def test_a_count_has_its_finding_and_what_lies_downstream(audited):
    orders = audited[1]["orders"]
    rules = {cause["count"]: cause["rule"] for cause in orders["causes"]}
    assert (rules["duplicates"], rules["missing"]) == ("missing-dedup", "missing-lookback")
    assert orders["downstream"] == {"models": ["daily", "revenue"], "exposures": ["board"]}
    assert any("future" in cause["reason"] for cause in audited[1]["stuck"]["causes"])


def test_an_aggregate_has_the_size_of_its_error(audited):
    assert audited[1]["daily"]["totals"] == [{"column": "revenue", "live": 998, "expected": 1002}]


def test_lateness_gives_the_window_and_its_cost(audited):
    late = audited[1]["orders"]["lateness"]
    assert (late["arrival"], late["minutes"], late["window"], late["rows_read"]) == (
        "_loaded_at",
        4 * 1440,
        "5 days",
        6,
    )


def test_the_query_is_that_of_a_full_refresh_by_dbts_flag_too(audited):
    assert counts(audited[1]["by_flag"])[3:6] == [2, 1, 1]


def test_history_is_not_wrong(audited):
    tiers = audited[1]["tiers"]
    assert (tiers["wrong"], tiers["missing"], tiers["historical"]) == (1, 1, 2)


def test_it_goes_on_past_a_model_that_fails_or_may_write(audited):
    _, models, said = audited
    assert "no_such_function" in models["a_broken"]["error"] and "`a_broken`" in said
    assert "`delete from`" in models["writer"]["limited"] and counts(models["writer"])[:4] == [101, 2, 0, None]
    assert models["sly"].get("missing") is None and "not built" in models["unbuilt"]["skipped"]


def test_the_facts_follow_their_schema_and_hold_no_values(audited):
    text = audited[0].read("dbt-idem.facts.json")
    schema = json.loads((TESTS.parent / "dbt-idem.facts.schema.json").read_text())
    for document in (text, (TESTS / "stored/facts.json").read_text()):
        jsonschema.validate(json.loads(document), schema)
    facts = json.loads(text)["models"]
    assert facts["orders"]["key"]["rows_of_a_key"] == "versions"
    assert facts["orders"]["key"]["differing_columns"] == ["status", "amount", "updated_at"]
    assert facts["shops"]["key"]["null_parts"] == ["shop"] and facts["stuck"]["future_rows"] == 1
    assert facts["orders"]["input_columns"]["source:raw.orders"]["updated_at"].startswith("timestamp")
    assert "placed" not in text and "2024" not in text and "a_broken" not in facts


def test_by_default_only_the_last_30_days_are_compared(make_project, warehouse):
    models = by_name(audit(counting_starts(shop(make_project, warehouse)), "--format", "json", status=1))
    assert (models["orders"]["since"], counts(models["orders"])) == ("2024-03-11", [101, 2, 0, 1, 1, 1, 1])
    assert (models["daily"]["stale"], models["daily"]["wrong"]) == (1, 1)
    assert "--since all" in models["shops"]["limited"] and counts(models["shops"])[:4] == [3, 1, 2, None]


def test_a_dry_run_lists_the_queries_without_secrets(make_project):
    project = counting_starts(shop(make_project, "duckdb"))
    project.write(
        "models/stuck.sql", model("order_id, updated_at, '{{ env_var(\"SALT\")[1:] }}' as salt", NEWER, MERGED, ORDERS)
    )
    listed = audit(project, "--dry-run", "--since", "all", "-s", "orders", "stuck", env={"SALT": SECRET}).stdout
    assert SECRET[1:] not in listed and "which may hold secrets" in listed
    queries = [query for query in listed.split(";\n\n") if query.startswith("-- orders")]
    assert len(queries) == 5 and any("duplicate" in row for row in project.sql(queries[1]))


def test_the_page_fits_wide_and_narrow_and_names_stay_text(make_project, tmp_path):
    project = counting_starts(shop(make_project, "duckdb"))
    (project.root / f"models/{MARKUP}").mkdir()
    (project.root / "models/orders.sql").rename(project.root / f"models/{MARKUP}/orders.sql")
    (tmp_path / "audit.html").write_text(audit(project, "--since", "all", "--format", "html", status=1).stdout)
    (tmp_path / "frames.html").write_text("""
        <iframe src="audit.html" width="1200"></iframe><iframe src="audit.html" width="340"></iframe><pre></pre>
        <script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
            [frames[0], frames[1]].map(({document: page}) => ({
                overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
                loading: page.querySelectorAll("[src], link, script, [href]:not([href^='#'])").length,
                first: page.querySelector("#ranking tbody tr").innerText.split("\\t").slice(0, 3),
                bars: [...page.querySelectorAll("#model-1 .bar")].filter(b => b.offsetHeight * b.offsetWidth).length,
                text: page.body.innerText,
            })))</script>
    """)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files", "--disable-gpu"]
    own = [f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = ["chromium", "--headless", *quiet, *offline, *own, "--dump-dom", (tmp_path / "frames.html").as_uri()]
    laid_out = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    wide, narrow = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", laid_out, re.DOTALL)[1]))
    for page in (wide, narrow):
        assert (page["overflow"], page["loading"], page["first"]) == (0, 0, ["orders", "101", "7"])
        assert page["bars"] >= 4 and all(text in page["text"] for text in [MARKUP, "exposure: board", "5 days"])
