"""`dbt-idem unit-tests`, with real dbt."""

import json

NEWER = "{% if is_incremental() %} and changed_at > (select max(changed_at) from {{ this }}) {% endif %}"
CONFIG = "{{ config(materialized='incremental', unique_key='ticket_id', incremental_strategy='merge') }}"
SOURCE = "{{ source('raw', 'tickets') }}"
PROPERTIES = """\
models:
  # Who asked for what.
  - name: tickets
    description: "Open tickets"
    columns:
      - name: ticket_id  # from the help desk
        tests:
          - not_null
"""


def results(project, kind):
    all_results = json.loads(project.read("target/run_results.json"))["results"]
    return [result["status"] for result in all_results if result["unique_id"].startswith(kind + ".")]


def test_the_tests_fail_before_the_fix_and_a_fresh_build_passes_after_it(make_project, warehouse):
    project = make_project(warehouse, sources=["tickets", "teams"])
    project.sql("""
        create schema analytics;
        create table raw.teams (team_id int, team text);
        create table raw.tickets (ticket_id text, state text, team_id int, changed_at timestamp);
        insert into raw.tickets values ('a', 'open', 1, '2025-05-01'), ('a', 'open', 2, '2025-05-02')
    """)
    teams = {"name": "teams", "columns": [{"name": "team_id", "data_tests": ["unique"]}]}
    project.write("models/sources.yml", {"sources": [{"name": "raw", "tables": [{"name": "tickets"}, teams]}]})
    joined = f"{SOURCE} as t left join {{{{ source('raw', 'teams') }}}} as teams on teams.team_id = t.team_id"
    models = {
        "tickets": f"select t.ticket_id, teams.team, t.changed_at from {joined} where t.state = 'open' "
        + NEWER.replace("and changed_at", "and t.changed_at"),
        "routed": "select ticket_id, team_id, changed_at from {{ ref('base') }} where ticket_id is not null " + NEWER,
        "odd": f"select ticket_id, changed_at from {SOURCE} where length(state) > team_id {NEWER}",
    }
    for name, query in models.items():
        project.write(f"models/{name}.sql", f"{CONFIG}\n{query}\n")
    project.write("models/base.sql", "{{ config(materialized='ephemeral') }} select * from " + SOURCE)
    project.write("models/schema.yml", PROPERTIES)

    diff = project.tool("unit-tests", "--dry-run").stdout
    assert "+unit_tests:" in diff and project.read("models/schema.yml") == PROPERTIES
    assert "no row is known to pass `length(state) > team_id`" in project.tool("unit-tests").stderr
    assert project.read("models/schema.yml") == PROPERTIES + "          - unique\n"
    assert project.tool("unit-tests", "--dry-run").stdout == ""

    project.dbt("test", "--select", "test_type:unit", status=1)
    assert results(project, "unit_test") == ["fail"] * 4
    project.tool("fix")
    project.dbt("build")
    assert results(project, "unit_test") == ["pass"] * 4
    assert results(project, "test") == ["pass"] * 7

    # The fixed model gives the same tests.
    written = project.read("models/_tickets_unit_tests.yml")
    (project.root / "models/_tickets_unit_tests.yml").unlink()
    project.tool("unit-tests")
    assert project.read("models/_tickets_unit_tests.yml") == written
