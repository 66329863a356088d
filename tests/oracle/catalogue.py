"""The functions that models call: all of DuckDB's that take and give plain values."""

from dataclasses import dataclass
from functools import cache

import duckdb

TYPES = {"BIGINT": "bigint", "VARCHAR": "text", "TIMESTAMP": "timestamp", "DATE": "date", "DOUBLE": "float"}
RESULTS = TYPES | {"INTEGER": "bigint", "HUGEINT": "bigint", "BOOLEAN": "boolean"}
# The same on PostgreSQL, for these types.
PORTABLE = {"abs", "length", "lower", "upper", "md5", "reverse", "ltrim", "sign", "min", "max", "sum", "avg", "count"}
SAMPLE = """
    create table sample as
    select
        (n * 7 % 9 + 1)::bigint as bigint,
        ['a', 'a-b', 'North', 'paid', 'void', 'open'][n % 6 + 1] as text,
        timestamp '2023-12-25' + to_hours(n // 2 * 37) as timestamp,
        timestamp::date as date
    from range(18) as numbers (n)
"""


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple
    result: str
    # An aggregate that gives another value when its rows come in another order.
    follows_order: bool
    # It takes the value of the row where its second argument is greatest or least, and any of those that tie.
    picks_by_value: bool


@cache
def functions(kind, portable=False):
    """Those of a kind, `scalar` or `aggregate`, that run on sample values."""
    connection = duckdb.connect(config={"threads": 1, "autoload_known_extensions": False})
    connection.execute(SAMPLE)
    for turn in range(4):
        connection.execute(f"create table shuffled_{turn} as from sample order by hash(rowid + {turn * 100})")
    overloads = connection.execute(
        """
        select distinct function_name, parameter_types from duckdb_functions()
        where function_type = ? and stability <> 'VOLATILE' and len(parameter_types) in (1, 2)
            and regexp_full_match(function_name, '[a-z][a-z0-9_]*')
            -- These tell of the session, take only some pairs of values, or give huge results.
            and not regexp_matches(function_name, 'collate|^current_|variable|search_path|serialize')
            and function_name not in ('hamming', 'mismatches', 'repeat')
        order by all
        """,
        [kind],
    ).fetchall()
    signatures = {
        (name, tuple(TYPES.get(parameter, generic).replace("float", "bigint") for parameter in parameters))
        for name, parameters in overloads
        if all(parameter in (*TYPES, "ANY", "T") for parameter in parameters) and (name in PORTABLE or not portable)
        for generic in ("bigint", "text")
    }
    found = []
    for name, parameters in sorted(signatures):
        call = f"{name}({', '.join(f'sample.{parameter}' for parameter in parameters)})"
        results = set()
        try:
            for turn in range(4 if kind == "aggregate" else 1):
                rows = connection.execute(f"select {call} from shuffled_{turn} as sample").fetchall()
                results.add(f"{rows[0][0]:.6g}" if isinstance(rows[0][0], float) else repr(rows))
        except duckdb.Error:
            continue
        result = RESULTS.get(str(connection.description[0][1]))
        if result and not (portable and name in ("sum", "avg") and parameters != ("bigint",)):
            # The sample cannot show every tie.
            chooses = kind == "aggregate" and name.startswith(("mode", "approx"))
            picks = kind == "aggregate" and name.startswith(("arg", "max_by", "min_by"))
            found.append(Function(name, parameters, result, chooses or len(results) > 1, picks))
    return found
