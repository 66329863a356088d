"""In a project with no tests and no types, `audit --write-facts` tells `fix` which models are sound."""

from test_verify import DBT, model

ROWS = """
    create schema analytics;
    create table raw.feed as
    select n as code, n % 3 as part, nullif(n % 3, 0) as gap, n * 2 as size,
        timestamp '2024-01-01' + n * interval '1 hour' as seen, '2024-01-' || (n + 10) as noted_at
    from generate_series(1, 12) as numbers(n);
    create table raw.resent as select * from raw.feed union all select * from raw.feed where code = 3;
    create table raw.revised as select code, size, seen from raw.feed union all select 3, 0, timestamp '2024-02-01';
    create table raw.shared as select code, size, seen from raw.feed union all select code, 0, seen from raw.feed
"""
# Each model's table, key, columns and watermark.
SOUND = {
    "single": ("feed", "code", "code, size, seen", "seen"),
    "paired": ("feed", ["code", "part"], "code, part, seen", "seen"),
    "copied": ("resent", "code", "code, size, seen", "seen"),
    "versioned": ("revised", "code", "code, size, seen", "seen"),
}
UNSOUND = {
    "sharing": ("shared", "code", "code, size, seen", "seen"),
    "texted": ("feed", "code", "code, noted_at", "noted_at"),
    "gappy": ("feed", ["code", "gap"], "code, gap, seen", "seen"),
}


def test_facts_release_the_sound_models_and_hold_the_others(make_project, warehouse):
    project = make_project(warehouse, sources=["feed", "resent", "revised", "shared"])
    project.sql(ROWS)
    for name, (table, key, columns, mark) in (SOUND | UNSOUND).items():
        newer, source = f"{mark} > (select max({mark}) from {{{{ this }}}})", f"{{{{ source('raw', '{table}') }}}}"
        config = f", unique_key={key!r}, incremental_strategy='merge'"
        project.write(f"models/{name}.sql", model(columns, newer, config, source))
        project.sql(f"create table analytics.{name} as select {columns} from raw.{table}")
    assert "row_number" not in project.tool("fix", "--dry-run").stdout

    report = project.tool("audit", "--target", "dev", "--dbt", DBT, "--write-facts", status=1).stdout
    assert "rows of one time share `code` and differ in `size`," in report
    assert "differ in `size`, `seen`, and are taken for versions" in report
    nulls = next(found for found in project.check()["gappy"]["findings"] if found["rule"] == "nullable-key")
    assert "an audit found a NULL in `gap`" in nulls["message"]
    project.tool("fix", "--exclude", "gappy")
    models = project.check()
    assert {name: models[name]["verdict"] for name in SOUND} == dict.fromkeys(SOUND, "idempotent")
    assert "surrogate" not in project.read("models/paired.sql")
    held = project.read("models/sharing.sql") + project.read("models/texted.sql")
    assert "row_number" not in held and "interval" not in held
