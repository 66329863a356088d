"""Real dbt on DuckDB and PostgreSQL: the fixed models take over the old tables, and their rows are compared."""

import re
from collections import Counter
from types import SimpleNamespace

import pytest

EVENTS = "{{ source('raw', 'events') }}"
NEWER = "{% if is_incremental() %}\nwhere updated_at > (select max(updated_at) from {{ this }})\n{% endif %}"
KEY = "unique_key=['account_id', 'region']"
MERGE = "incremental_strategy='merge'"
GRAIN = "meta={'dbt_idem': {'key_is_grain': true}}"

# A model's config, its query, and the columns that identify a row.
MODELS = {
    "listed": (f"{MERGE}, unique_key='id'", f"select id, amount, updated_at from {EVENTS}\n{NEWER}", "id"),
    "starred": ("unique_key='id'", f"select * from {EVENTS}\n{NEWER}", "id"),
    "from_macro": ("unique_key='id'", f"select id, amount, updated_at from {EVENTS}\n{{{{ only_new() }}}}", "id"),
    "fetched": (
        "unique_key='id'",
        "{% if is_incremental() and execute %}\n"
        "{% set lookup %}select max(updated_at) from {{ this }}{% endset %}\n"
        "{% set newest = run_query(lookup).columns[0].values()[0] %}\n"
        "{% endif %}\n"
        f"select id, amount, updated_at from {EVENTS}\n"
        "{% if is_incremental() %}\nwhere updated_at > '{{ newest }}'\n{% endif %}",
        "id",
    ),
    "pasted": (
        "unique_key='id'",
        "{% if is_incremental() and execute %}\n"
        "{% set newest = run_query('select max(updated_at) from ' ~ this).columns[0].values()[0] %}\n"
        "{% endif %}\n"
        f"select id, amount, updated_at from {EVENTS}\n"
        "{% if is_incremental() %}\nwhere updated_at > '{{ newest }}'\n{% endif %}",
        "id",
    ),
    "stamped": (
        f"{MERGE}, unique_key='id'",
        f"select id, amount, updated_at, cast(now() as timestamp) as loaded_at from {EVENTS}\n{NEWER}",
        "id",
    ),
    "monthly": (
        "unique_key='month_start'",
        "select date_trunc('month', updated_at) as month_start, sum(amount) as total, max(updated_at) as updated_at\n"
        f"from {EVENTS}\n{NEWER}\ngroup by 1",
        "month_start",
    ),
    "totals": (
        "unique_key='account_id'",
        f"select account_id, sum(amount) as total, max(updated_at) as updated_at from {EVENTS}\n{NEWER}\ngroup by 1",
        "account_id",
    ),
    "rekeyed": (
        f"{MERGE}, {KEY}, {GRAIN}",
        f"select account_id, region, amount, updated_at from {EVENTS}\n{NEWER}",
        "account_id, region",
    ),
    "rekeyed_dashes": (
        f"{MERGE}, unique_key=['head', 'tail'], {GRAIN}",
        "select case when id = 1 then 'a-b' else 'a' end as head,\n"
        "case when id = 1 then 'c' when id = 2 then 'b-c' else cast(id as text) end as tail, amount, updated_at\n"
        f"from {EVENTS}\n{NEWER}",
        "head, tail",
    ),
    "rekeyed_totals": (
        f"{KEY}, on_schema_change='append_new_columns', pre_hook='select 1'",
        "select account_id, region, sum(amount) as total, max(updated_at) as updated_at\n"
        f"from {EVENTS}\n{NEWER}\ngroup by 1, 2",
        "account_id, region",
    ),
}
SOURCES = {
    "name": "raw",
    "tables": [{"name": "events", "columns": [{"name": "account_id", "data_tests": ["not_null"]}]}],
}

# (id, account_id, region, amount, updated_at). The old models see the first rows, among which no key repeats.
FIRST = [
    (1, 1, "north", 10, "2023-06-01 08:00"),
    (2, 2, "north", 20, "2024-01-31 09:00"),
    (3, 2, None, 30, "2024-02-01 10:00"),
    (None, 3, "south", 40, "2024-02-02 11:00"),
]
SECOND = [
    (4, 4, "south", 50, "2024-01-31 12:00"),  # late, and in the month before
    (5, 4, None, 60, "2024-02-02 11:00"),  # at the maximum
    (3, 2, None, 31, "2024-02-03 08:00"),
    (6, 5, "north", 70, "2024-02-03 09:00"),
    (6, 5, "north", 70, "2024-02-03 09:00"),
    (7, 5, "south", 81, "2024-02-03 10:00"),
    (7, 5, "south", 80, "2024-02-03 10:00"),
    (None, 6, "south", 90, "2024-02-03 11:00"),
]


def deliver(project, rows):
    values = ", ".join(["(%s, %s, %s, %s, %s)"] * len(rows))
    project.sql(f"insert into raw.events values {values}", [value for row in rows for value in row])


@pytest.fixture(scope="module")
def runs(make_project, warehouse):
    """Each model's rows after each step. One project holds all the models, since starting dbt is slow."""
    project = make_project(warehouse)
    project.write("models/sources.yml", {"sources": [SOURCES]})
    project.write("macros/only_new.sql", f"{{% macro only_new() %}}\n{NEWER}\n{{% endmacro %}}\n")
    for name, (config, query, _) in MODELS.items():
        project.write(f"models/{name}.sql", f"{{{{ config(materialized='incremental', {config}) }}}}\n\n{query}\n")
        project.write(
            f"models/{name}_old.sql",
            f"{{{{ config(materialized='view') }}}}\n\n{query}\n".replace("{{ only_new() }}", ""),
        )
    project.sql("create schema raw")
    project.sql("create table raw.events (id int, account_id int, region text, amount int, updated_at timestamp)")

    def run(*arguments):
        project.dbt("run", *arguments)
        return {name: project.rows(name) for name in MODELS}

    deliver(project, FIRST)
    run()
    project.tool("fix")
    # It reads all history of an account, which is only a part of its key.
    project.tool("fix", "--unsafe-fixes", "--select", "rekeyed_totals")
    project.install_dbt_utils()
    deliver(project, SECOND)
    fixed = ["--select", *MODELS]
    steps = SimpleNamespace(project=project, taken_over=run(*fixed))
    # As a run leaves it that stops between adding the column and filling it.
    project.sql(f"update {project.schema}.rekeyed set surrogate_key = null")
    project.write("logs/dbt.log", "")
    steps.rerun = run(*fixed)
    steps.rerun_log = project.read("logs/dbt.log")
    steps.full = run("--full-refresh", *fixed)
    steps.keys = {name: project.rows(name, key) for name, (_, _, key) in MODELS.items()}
    for name in MODELS:
        project.sql(f"delete from {project.schema}.{name}")
    steps.refilled = run(*fixed)
    return steps


def unstamped(rows, name):
    return [row[:-1] for row in rows] if name == "stamped" else rows


def test_no_finding_is_left(runs):
    assert {name: model["findings"] for name, model in runs.project.check().items()} == dict.fromkeys(MODELS, [])


@pytest.mark.parametrize("name", MODELS)
def test_a_full_refresh_keeps_one_row_of_each_key(runs, name):
    old_keys = runs.project.rows(f"{name}_old", MODELS[name][2])
    assert Counter(runs.keys[name]) == {key: count if key == (None,) else 1 for key, count in Counter(old_keys).items()}
    old = unstamped(runs.project.rows(f"{name}_old"), name)
    assert {row[: len(old[0])] for row in runs.full[name]} <= set(old)
    assert len(runs.full[name][0]) == len(old[0]) + (name.startswith("rekeyed") or name == "stamped")


def test_parts_with_dashes_stay_apart(runs):
    keys = [row[-1] for row in runs.full["rekeyed_dashes"]]
    assert len(set(keys)) == len(keys)


def test_the_backfill_updates_only_a_table_that_it_has_not_filled(runs):
    assert re.findall(r'update \S+\."(\w+)"\s+set surrogate_key', runs.rerun_log) == ["rekeyed"]


def test_the_latest_version_wins(runs):
    assert [amount for id, amount, _ in runs.full["listed"] if id == 3] == [31]


@pytest.mark.parametrize("name", MODELS)
def test_a_run_on_the_old_table_gives_the_full_refresh(runs, name):
    assert unstamped(runs.taken_over[name], name) == unstamped(runs.full[name], name)


@pytest.mark.parametrize("name", MODELS)
def test_a_rerun_changes_nothing(runs, name):
    assert runs.rerun[name] == runs.taken_over[name]


@pytest.mark.parametrize("name", MODELS)
def test_an_empty_table_fills(runs, name):
    assert unstamped(runs.refilled[name], name) == unstamped(runs.full[name], name)
