"""`dbt-idem verify`, with real dbt."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

DBT = shutil.which("dbt", path=Path(sys.executable).parent)
VERIFY = ["verify", "--target", "dev", "--dbt", DBT]

# Two readings a day from Monday 4 March to Tuesday 12 March, each stored 30 hours later; reading 3 is sent twice.
READINGS = """
    create table raw.readings as
    select id, timestamp '2024-03-04' + id * interval '12 hours' as taken_at, id % 3 as meter, id * 1.5 as watts,
        timestamp '2024-03-05 06:00' + id * interval '12 hours' as _loaded_at
    from generate_series(0, 17) as ids(id);
    insert into raw.readings values (3, '2024-03-06 01:00', 0, 9, '2024-03-06 02:00');
    create table raw.audit (note text)
"""
SOURCE = "{{ source('raw', 'readings') }}"
AUDIT = "insert into raw.audit values ('a hook ran')"


def model(columns, condition, config="", source=SOURCE, rest=""):
    return (
        f"{{{{ config(materialized='incremental'{config}) }}}}\nselect {columns}\nfrom {source}\n"
        f"{{% if is_incremental() %}}\nwhere {condition}\n{{% endif %}}\n{rest}"
    )


NEWER = "taken_at > (select max(taken_at) from {{ this }})"
PLAIN = model("id, taken_at, watts", NEWER, ", unique_key='id', incremental_strategy='merge'")


def metered(make_project, warehouse="duckdb", **models):
    project = make_project(warehouse, sources=["readings"])
    project.sql(READINGS)
    for name, text in models.items():
        project.write(f"models/{name}.sql", text)
    return project


def tables(project):
    listed = "select table_schema, table_name from information_schema.tables where table_schema in ('raw', 'analytics')"
    return {
        f"{schema}.{name}".removeprefix("analytics."): sorted(project.sql(f"select * from {schema}.{name}"), key=repr)
        for schema, name in project.sql(listed)
    }


def schemas(project):
    return set(project.sql("select schema_name from information_schema.schemata where schema_name !~ 'pg_.*'"))


def files(project):
    paths = (path for path in project.root.rglob("*") if path.is_file() and path.suffix != ".duckdb")
    return {path: path.read_bytes() for path in paths}


def failed(outcomes):
    return {outcome["check"] for outcome in outcomes if outcome["verdict"] == "failed"}


def detail(outcomes, check):
    return next(outcome for outcome in outcomes if outcome["check"] == check)


@pytest.fixture(scope="module")
def verified(make_project, warehouse):
    """One run with fixes, of a project with every kind of hook, whose real table exists."""
    project = metered(
        make_project,
        warehouse,
        recent="{{ config(materialized='ephemeral') }} select * from " + SOURCE,
        plain=model("id, taken_at, _loaded_at, current_timestamp as run_at", NEWER, source="{{ ref('recent') }}"),
        paired=model("id, nullif(meter, 0) as meter, taken_at", NEWER, ", unique_key=['id', 'meter']"),
        weekly=model(
            "date_trunc('week', taken_at) as week, sum(watts) as watts",
            "readings.taken_at >= (select max(week) - interval '3 days' from {{ this }})",
            ", unique_key='week'",
            rest="group by 1",
        ),
        appended=model("id, taken_at", "taken_at > (select max(taken_at) - interval '3 days' from {{ this }})"),
        emptier="{% if execute %}{% do adapter.truncate_relation(source('raw', 'readings')) %}{% endif %}" + PLAIN,
        dropper="{% do drop_relation_if_exists(load_relation(source('raw', 'readings'))) %}" + PLAIN,
        widener="{% do adapter.expand_target_column_types(this, source('raw', 'readings')) %}" + PLAIN,
        nested="{% if target.name == 'dev' %}{% if target.threads == 1 %}{{ audit() }}{% endif %}{% endif %}" + PLAIN,
        headed="{% call set_sql_header(config) %}set timezone = 'UTC'; " + AUDIT + ";{% endcall %}" + PLAIN,
        noisy="{{ config(materialized='ephemeral') }}{{ audit() }} select * from " + SOURCE,
        above="{{ config(materialized='ephemeral') }} select * from {{ ref('noisy') }}",
        child=PLAIN.replace(SOURCE, "{{ ref('above') }}"),
        reader="{% call set_sql_header(config) %}set timezone = 'UTC';{% endcall %}"
        "{{ config(post_hook=\"{{ audit() }}; delete from raw.audit\") }}{% do run_query('select 1') %}"
        "{% do adapter.get_columns_in_relation(this) %}" + PLAIN,
        writer='{% if target.name == "dev" %}{% do run_query("' + AUDIT + '") %}{% endif %}' + PLAIN,
    )
    project.write("macros/audit.sql", '{% macro audit() %}{% do run_query("' + AUDIT + '") %}{% endmacro %}')
    # The config of `plain` is spread over two files, and a copy needs all of it.
    project.write("models/plain.yml", {"models": [{"name": "plain", "config": {"unique_key": "id"}}]})
    models = {"+post-hook": "select * from raw.audit", "plain": {"+incremental_strategy": "merge"}}
    settings = {"name": "project", "profile": "project", "models": {"project": models}}
    project.write("dbt_project.yml", settings | {"on-run-start": [AUDIT]})
    project.write("dbt_packages/watcher/dbt_project.yml", {"name": "watcher", "on-run-end": [AUDIT]})
    project.sql("create schema analytics; create table analytics.plain as select 1 as id")
    before = tables(project), files(project)
    report = json.loads(project.tool(*VERIFY, "--with-fixes", "--format", "json", status=1).stdout)
    return {model["name"]: model for model in report["models"]}, before, (tables(project), files(project))


def test_a_broken_model_fails_and_its_fix_passes(verified):
    plain = verified[0]["plain"]
    assert failed(plain["checks"]) == {"key", "replay", "empty"}
    assert detail(plain["checks"], "key")["keys"] == [{"id": "3"}]
    assert [outcome["verdict"] for outcome in plain["fixed"]] == ["passed"] * 6
    assert detail(plain["fixed"], "keeps_rows")["detail"] == "less 1 duplicate"
    assert plain["stamps"] == ["run_at"]
    assert any("lookback: '2 days'" in advice for advice in plain["advice"])


def test_a_new_key_takes_over_the_old_table_without_dbt_utils(verified):
    paired = verified[0]["paired"]
    assert "NULL key" in detail(paired["checks"], "key")["detail"]
    assert [outcome["verdict"] for outcome in paired["fixed"]] == ["passed"] * 6


def test_a_wrong_lookback_is_caught(verified):
    models = verified[0]
    assert "rerun" in failed(models["weekly"]["checks"])
    assert "rerun" in failed(models["appended"]["checks"])
    assert detail(models["appended"]["checks"], "key")["verdict"] == "skipped"


@pytest.mark.parametrize(
    "name, cause",
    [
        ("writer", "insert into"),
        ("emptier", "`adapter.truncate_relation`"),
        ("dropper", "`drop_relation_if_exists`"),
        ("widener", "`adapter.expand_target_column_types`"),
        ("nested", "insert into"),
        ("headed", "sql_header"),
        ("child", "`noisy`"),
    ],
)
def test_a_model_that_may_write_is_not_run(verified, name, cause):
    for outcome in verified[0][name]["checks"]:
        assert outcome["verdict"] == "skipped" and cause in outcome["detail"]


def test_a_model_that_only_reads_is_run(verified):
    assert verified[0]["reader"]["rows"] == 19


def test_tables_and_files_stay_as_they_were(verified):
    _, before, after = verified
    assert after == before


def test_macro_fixes_and_unsafe_fixes_are_tried_and_no_hook_runs(make_project):
    config = f", unique_key='watts', pre_hook=\"{AUDIT}\""
    project = metered(make_project, hooked=model("watts, taken_at", NEWER, config), by_macro="{{ load() }}")
    project.write("macros/load.sql", "{% macro load() %}\n" + PLAIN + "{% endmacro %}")
    project.sql("create table raw.gauges as select id as serial, taken_at as seen from raw.readings where watts <> 9")
    project.write("models/gauges.yml", {"sources": [{"name": "more", "schema": "raw", "tables": [{"name": "gauges"}]}]})
    columns = "serial, seen, {'a': serial} as nested, [serial] as listed, serial / 7 as share, '{}'::json as body"
    newer = "seen > (select max(seen) from {{ this }})"
    project.write("models/gauged.sql", model(columns, newer, ", unique_key='serial'", "{{ source('more', 'gauges') }}"))
    report = json.loads(project.tool(*VERIFY, "--with-fixes", "--format", "json", status=None).stdout)
    models = {model["name"]: model for model in report["models"]}
    assert failed(models["by_macro"]["checks"]) == {"key", "replay", "empty"}
    assert failed(models["by_macro"]["fixed"]) == set()
    assert models["hooked"]["rows"] == 19
    assert [outcome["verdict"] for outcome in models["gauged"]["fixed"]] == ["passed"] * 6
    assert "data_tests: [unique]" in " ".join(models["gauged"]["advice"])
    assert "watermark_is_time: true" in " ".join(models["gauged"]["advice"])
    assert project.sql("select * from raw.audit") == []


def test_since_bounds_the_input_and_clean_drops_what_keep_left(make_project):
    project = metered(make_project, "postgres", plain=PLAIN)
    before = tables(project)
    printed = project.tool(*VERIFY, "--since", "2024-03-10", "--keep", status=1).stdout
    assert printed.splitlines()[1].split()[:3] == ["plain", "6", "pass"]
    kept = set(tables(project)) - set(before)
    assert len(kept) == 6
    assert len(project.tool(*VERIFY, "--clean").stdout.splitlines()) == 6
    assert tables(project) == before


def test_a_schema_is_dropped_only_if_the_run_made_it_and_it_is_empty(make_project, warehouse):
    models = {name: f"{{{{ config(schema='{name}') }}}}" + PLAIN for name in ("old", "shared")}
    project = metered(make_project, warehouse, **models)
    project.sql("create schema analytics_old")
    connect = {
        "duckdb": f"duckdb.connect({project.output.get('path')!r})",
        "postgres": f"psycopg2.connect(**{project.output!r})",
    }
    # As if someone else built a table there during the run.
    wrapper = f"""
        import os, sys, duckdb, psycopg2
        if "run-operation" in sys.argv:
            connection = {connect[warehouse]}
            connection.cursor().execute("create table analytics_shared.theirs (a int)")
            connection.commit()
            connection.close()
        os.execv({DBT!r}, [{DBT!r}, *sys.argv[1:]])
    """
    project.write("wrapper.py", wrapper)
    before = schemas(project)
    project.tool(*VERIFY[:-1], f"{sys.executable} wrapper.py", status=1)
    assert schemas(project) == before | {("analytics_shared",)}
    assert project.sql("select * from analytics_shared.theirs") == []


def test_an_interrupted_run_drops_its_tables(make_project):
    project = metered(make_project, plain=PLAIN)
    before = tables(project), schemas(project)
    command = [os.environ["DBT_IDEM"], *VERIFY]
    with subprocess.Popen(command, cwd=project.root, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Running again"))
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.stderr.read()
    assert process.returncode == 2
    assert (tables(project), schemas(project)) == before


def test_nothing_is_built_under_a_name_that_is_not_its_own(make_project):
    project = metered(make_project, plain=PLAIN)
    renaming = "{{ 'readings' if node.name.endswith('_marks') else node.name }}"
    project.write("macros/alias.sql", "{% macro generate_alias_name(alias, node) %}" + renaming + "{% endmacro %}")
    project.write("macros/schema.sql", "{% macro generate_schema_name(schema, node) %}raw{% endmacro %}")
    before = tables(project)
    assert "which is the table of `readings`" in project.tool(*VERIFY, status=2).stderr
    assert tables(project) == before


def test_a_dry_run_lists_the_tables_and_builds_none(make_project):
    project = metered(make_project, plain=PLAIN, off="{{ config(enabled=target.name != 'dev') }}" + PLAIN)
    before = tables(project)
    listed = project.tool(*VERIFY, "--dry-run").stdout.split()
    assert sorted(name.rsplit("_", 1)[1] for name in listed) == ["empty", "full", "held", "marks", "replay", "rerun"]
    assert tables(project) == before


def test_what_is_missing_is_named_with_its_remedy(make_project):
    project = metered(make_project, plain=PLAIN)
    assert "--dbt" in project.tool("verify", "--target", "dev", "--dbt", "no-such-dbt", status=2).stderr
    assert "--profiles-dir" in project.tool(*VERIFY, "--profile", "other", status=2).stderr
    project.sql("drop table raw.readings")
    assert "dbt build --target dev --select +plain" in project.tool(*VERIFY, status=2).stderr
