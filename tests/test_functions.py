"""transforms/functions.yml agrees with the catalogues of DuckDB and PostgreSQL. tests/engines has the other engines."""

from collections import Counter

import duckdb
import yaml
from function_table import GROUPS, TRANSFORMS, disagreements


def test_a_name_has_one_meaning_on_a_warehouse():
    warehouses = {entry["name"] for entry in yaml.safe_load((TRANSFORMS / "warehouses.yml").read_text())["warehouses"]}
    places = Counter((name, on) for g in GROUPS for name in g["names"].split() for on in g.get("only", ["all"]))
    assert [place for place, count in places.items() if count > 1] == []
    assert {on for _, on in places} == warehouses | {"all"}
    assert [name for name, _ in places if name != name.lower()] == []


def test_duckdb():
    # A macro has neither a kind nor a stability of its own.
    catalogue = duckdb.sql("""
        select function_name, nullif(function_type, 'macro'), stability <> 'CONSISTENT'
        from duckdb_functions()
        where function_type not in ('pragma', 'table_macro')
    """)
    assert disagreements("duckdb", catalogue.fetchall()) == {}


def test_postgres(make_project):
    # STABLE covers both the clock and what only reads a setting such as the time zone, which takes an argument.
    catalogue = make_project("postgres").sql("""
        select
            proname,
            case when proretset then 'table' when prokind = 'a' then 'aggregate' when prokind = 'w' then 'window'
                else 'scalar' end,
            case when provolatile = 'v' then true when provolatile = 'i' then false when pronargs = 0 then true end
        from pg_proc
        where pronamespace = 'pg_catalog'::regnamespace
    """)
    assert disagreements("postgres", catalogue) == {}
