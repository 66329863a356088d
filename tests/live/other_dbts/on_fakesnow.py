"""dbt with the real Snowflake adapter, on fakesnow. The database is a DuckDB file in the working folder."""

import re
import warnings

import fakesnow
from dbt.cli.main import cli
from fakesnow.cursor import FakeSnowflakeCursor

execute = FakeSnowflakeCursor.execute


def qualified(insert):
    return f"{insert[1]}({', '.join('DBT_INTERNAL_SOURCE.' + name.strip() for name in insert[2].split(','))})"


def execute_what_it_can(cursor, sql, *arguments, **keywords):
    """Rewrites what fakesnow lacks: transactions, temporary objects, grants, and bare columns in a MERGE."""
    if re.sub(r"(?s)/\*.*?\*/|--[^\n]*|[\s;]", "", sql).lower() in ("begin", "commit"):
        sql = "select 1"
    sql = re.sub(r"(?i)\bcreate or replace\s+temporary\b", "create or replace", sql)
    sql = re.sub(r"(?is)^\s*show grants on table .*", """select 'OWNERSHIP' as "privilege" """, sql)
    sql = re.sub(r"(?is)(when not matched then insert\s*\(.*?\)\s*values\s*)\((.*?)\)", qualified, sql)
    return execute(cursor, sql, *arguments, **keywords)


FakeSnowflakeCursor.execute = execute_what_it_can
warnings.filterwarnings("ignore", module="fakesnow")
with fakesnow.patch(db_path="."):
    cli()
