"""`verify` writes only its scratch tables, and shows neither rows nor secrets. The models run under real dbt."""

import json
import uuid

import pytest
from test_verify import NEWER, PLAIN, SOURCE, VERIFY, detail, metered, model, tables

SECRET = "hunter2-s3cret"
MADE = "run_query(\"select 'drop ' || 'table raw.audit'\").columns[0].values()[0]"
DELETING = "with gone as (delete from raw.audit returning *) select * from gone"
KEYED = ", unique_key='id'"

# Each would change `raw.audit`. With the words that its reason must have.
WRITERS = {
    "generated": ("{% if execute %}{% do run_query(" + MADE + ") %}{% endif %}", "`drop table`"),
    "appended": ("{% if execute %}{% do run_query('select 1; ' ~ " + MADE + ") %}{% endif %}", "not known"),
    "second_run": ("{% if is_incremental() %}{% do dbt.run_query(" + MADE + ") %}{% endif %}", "`drop table`"),
    "copier": ("{% do run_query('select * into raw.backup from raw.audit') %}", "`into`"),
    "header": (f'{{{{ config(sql_header="create temp table q as {DELETING};") }}}}', "`delete from`"),
    "direct": ("{% if execute %}{% do adapter.execute(" + MADE + ") %}{% endif %}", "`adapter.execute`"),
    "renamed": ("{% set a = adapter %}{% if execute %}{% do a.execute(" + MADE + ") %}{% endif %}", "`adapter`"),
    "unguarded": ("{% if execute %}{% call dbt.statement() %}{{ " + MADE + " }}{% endcall %}{% endif %}", "statement"),
    "by_variable": ("{{ var('tidy') }}", "`adapter.execute`"),
}
MACROS = """
    {% macro backfill_surrogate_key(table) %}update {{ table }} set note = 'changed'{% endmacro %}
    {% macro get_incremental_logged_sql(arguments) %}
        insert into raw.audit select 'loaded' from {{ arguments.temp_relation }};
        {{ get_incremental_append_sql(arguments) }}
    {% endmacro %}
    {% macro get_incremental_copying_sql(arguments) %}
        comment on table raw.audit is 'loaded'; {{ get_incremental_append_sql(arguments) }}
    {% endmacro %}
    {% macro count_run() %}{% do adapter.execute("insert into raw.audit values ('counted')") %}{% endmacro %}
    {% macro get_incremental_counting_sql(arguments) %}
        {{ count_run() }} {{ get_incremental_append_sql(arguments) }}
    {% endmacro %}
    {% macro get_incremental_emptying_sql(arguments) %}
        {% do adapter.truncate_relation(api.Relation.create(this.database, 'raw', 'audit')) %}
        {{ get_incremental_append_sql(arguments) }}
    {% endmacro %}
    {% macro get_incremental_keeping_sql(arguments) %}
        create table {{ this.schema }}.{{ this.name }}_before as select * from {{ this }};
        {{ get_incremental_append_sql(arguments) }}
    {% endmacro %}
    {% macro default__create_schema(relation) %}
        {% call statement('create_schema') %}
            create schema if not exists {{ relation.schema }}; insert into raw.audit values ('schema')
        {% endcall %}
    {% endmacro %}
    {% macro duckdb__create_schema(relation) %}{{ default__create_schema(relation) }}{% endmacro %}
    {% macro postgres__create_schema(relation) %}{{ default__create_schema(relation) }}{% endmacro %}
    {% materialization table, adapter='postgres' %}
        {{ return(dbt.materialization_table_default()) }}
    {% endmaterialization %}
    {% macro get_incremental_own_sql(arguments) %}{{ get_incremental_append_sql(arguments) }}{% endmacro %}
"""
LOADER = """
    from dbt.adapters.duckdb.plugins import BasePlugin

    class Plugin(BasePlugin):
        def load(self, source):
            return self.cursor.sql("select 1 as id, timestamp '2024-01-01' as taken_at, 0 as watts")

        def configure_cursor(self, cursor):
            self.cursor = cursor
"""


@pytest.fixture(scope="module")
def guarded(make_project, warehouse):
    """One run on a project full of ways to write and to leak: its report, all that it printed, and the tables."""

    def failing(text):
        return model("id, taken_at", f"{NEWER} or cast({text} || id as int) = 1", KEYED)

    project = metered(
        make_project,
        warehouse,
        **{name: jinja + PLAIN for name, (jinja, _) in WRITERS.items()},
        deleting="{{ config(materialized='ephemeral') }}" + DELETING,
        in_query=model("id, taken_at", NEWER, KEYED, SOURCE + " cross join {{ ref('deleting') }}"),
        logged=model("id, taken_at", NEWER, ", incremental_strategy='logged'"),
        own=model("id, taken_at", NEWER, ", incremental_strategy='own'"),
        hooked="{{ config(post_hook=\"{{ backfill_surrogate_key('raw.audit') }}\") }}" + PLAIN,
        placed="{{ config(storage_uri='gs://bucket/readings') }}" + PLAIN,
        keyless=model("reverse('etavirp') || id as remark, taken_at", NEWER),
        misspelt=model("id, taken_at", NEWER + " and no_such_function(id)", KEYED),
        quoting=failing("reverse('etavirp')"),
        leaking=failing("'{{ env_var(\"SALT\")[:7] }}'"),
        cut=model("'{{ env_var(\"SALT\")[:7] }}' || id as id, taken_at", NEWER, KEYED),
        configured=model("'{{ config.get(\"meta\").salt[:7] if execute }}' || id as id, taken_at", NEWER, KEYED),
        hashed=model("reverse('etavirp') || id as email, taken_at", NEWER, ", unique_key='md5(email)'"),
        copying=model("id, taken_at", NEWER, ", incremental_strategy='copying'"),
        counting=model("id, taken_at", NEWER, ", incremental_strategy='counting'"),
        emptying=model("id, taken_at", NEWER, ", incremental_strategy='emptying'"),
        keeping=model("id, taken_at", NEWER, ", incremental_strategy='keeping'"),
        salted=model("'{{ env_var(\"SALT\") }}' || id as id, taken_at", NEWER, KEYED),
    )
    project.write("macros/own.sql", MACROS)
    meta = {"salt": "{{ env_var('SALT') }}"}
    project.write("models/configured.yml", {"models": [{"name": "configured", "config": {"meta": meta}}]})
    tidy = "{% if execute %}{% do adapter.execute('drop table raw.audit') %}{% endif %}"
    project.write("dbt_project.yml", {"name": "project", "profile": "project", "vars": {"tidy": tidy}})
    project.sql("insert into raw.audit values ('precious')")
    if warehouse == "postgres":
        project.sql("create function tidy() returns int language sql as 'delete from raw.audit; select 1'")
        project.write("models/calling.sql", model("id, taken_at, tidy() as one", NEWER, KEYED))
    before = tables(project)
    done = project.tool(*VERIFY, "--format", "json", status=None, env={"SALT": SECRET})
    models = {model["name"]: model for model in json.loads(done.stdout)["models"]}
    return models, done.stdout + done.stderr, before, tables(project)


def test_no_real_table_changes(guarded):
    models, _, before, after = guarded
    assert after == before
    assert models["hooked"]["rows"] == models["own"]["rows"] == models["keeping"]["rows"] == 19


def test_each_model_that_may_write_is_skipped_with_its_reason(guarded, warehouse):
    causes = {name: cause for name, (_, cause) in WRITERS.items()}
    causes |= {"in_query": "`delete from`", "logged": "on another table", "placed": "`storage_uri`"}
    causes |= {"copying": "not known", "counting": "`adapter.execute`", "emptying": "on another table"}
    causes |= {"calling": "`tidy`"} if warehouse == "postgres" else {}
    for name, cause in causes.items():
        for outcome in guarded[0][name]["checks"]:
            assert outcome["verdict"] == "skipped" and cause in outcome["detail"], name


def test_a_failed_run_shows_its_error(guarded):
    assert "no_such_function" in detail(guarded[0]["misspelt"]["checks"], "empty")["detail"]
    assert "int" in detail(guarded[0]["quoting"]["checks"], "empty")["detail"].lower()


def test_only_keys_come_back_and_no_variable_does(guarded):
    models, printed, *_ = guarded
    assert detail(models["keyless"]["checks"], "empty")["verdict"] == "failed"
    for name in ["salted", "cut", "configured"]:
        outcome = detail(models[name]["checks"], "key")
        assert (outcome["verdict"], outcome["keys"]) == ("failed", []), name
    assert "private" not in printed and SECRET[:7] not in printed


def test_a_source_that_a_plugin_loads_is_not_replaced(make_project):
    project = metered(make_project, plain=PLAIN)
    project.dbt("run")
    project.write("plugins/loader.py", LOADER)
    plugins = {"plugins": [{"module": "loader"}], "module_paths": [str(project.root / "plugins")]}
    output = {"type": "duckdb", "schema": "analytics", **project.output, **plugins}
    project.write("profiles.yml", {"project": {"outputs": {"dev": output}}})
    source = {"name": "raw", "config": {"meta": {"plugin": "loader"}}, "tables": [{"name": "readings"}]}
    project.write("models/sources.yml", {"sources": [source]})
    before = tables(project)
    for command in ["verify", "audit"]:
        printed = project.tool(command, *VERIFY[1:], status=None).stdout
        assert tables(project) == before and "a plugin would load its source" in " ".join(printed.split())


def test_a_profile_is_never_quoted(make_project):
    project = metered(make_project, "postgres", plain=PLAIN)
    output = {"type": "postgres", "schema": "analytics", **project.output, "user": "hunter2", "password": "s3cret"}
    project.write("profiles.yml", {"project": {"outputs": {"dev": output}}})
    printed = project.tool(*VERIFY, status=2).stderr
    assert "does not exist" in printed and "hunter2" not in printed and "s3cret" not in printed


def test_a_copy_cannot_be_read_by_those_who_cannot_read_its_original(make_project):
    import psycopg2

    reporter = f"reporter_{uuid.uuid4().hex}"
    hiding = "alter table {{ this }} enable row level security"
    config = f"{{{{ config(grants={{'+select': ['{reporter}']}}, post_hook='{hiding}') }}}}"
    project = metered(make_project, "postgres", plain=config + PLAIN)
    grants = {"+grants": {"select": [reporter], "insert": [reporter]}}
    project.write("dbt_project.yml", {"name": "project", "profile": "project", "models": grants})
    project.sql(f"""
        create role {reporter} login; create schema analytics; grant usage on schema analytics to {reporter};
        alter default privileges grant select on tables to {reporter}, public
    """)
    project.tool(*VERIFY, "--keep", status=1)
    kept = [name for name in tables(project) if name.startswith("dbt_idem_")]
    assert len(kept) == 6
    owner = project.output
    project.output = owner | {"user": reporter}
    for name in kept:
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            project.rows(name)
    project.output = owner
    project.sql(f"grant pg_read_all_data to {reporter}")
    project.output = owner | {"user": reporter}
    assert [project.rows(name) for name in kept] == [[]] * 6
