"""Times `audit` against a full refresh, on DuckDB. It needs dbt-duckdb, and `dbt` and `dbt-idem` on PATH."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import duckdb

# A year of orders. One in a hundred has a second version, and one in a thousand comes after the first load.
ORDERS = """
    create schema raw;
    create table raw.orders as
    select id as order_id, id % 99991 as customer_id, ['placed', 'paid', 'sent'][1 + id % 3] as status,
        (id % 9973) / 100 as amount, md5(id::text) as reference,
        timestamp '2024-01-01' + to_seconds(id * 31536000 // {rows} + 60 * version) as updated_at,
        case when id % 1000 = 7 then 2 else 1 end as delivery
    from range({rows}) as ids(id), range(2) as versions(version)
    where version = 0 or id % 100 = 0
    order by updated_at
"""
MODEL = """{{ config(materialized='incremental', unique_key='order_id', incremental_strategy='merge') }}
select order_id, customer_id, status, amount, reference, updated_at
from {{ source('raw', 'orders') }}
where delivery <= {{ var('delivery', 2) }}
{% if is_incremental() %}
and updated_at > (select max(updated_at) from {{ this }})
{% endif %}
"""
FILES = {
    "dbt_project.yml": "name: bench\nprofile: bench\nflags: {send_anonymous_usage_stats: false}\n",
    "profiles.yml": "bench: {target: dev, outputs: {dev: {type: duckdb, path: bench.duckdb}}}\n",
    "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]\n",
    "models/orders.sql": MODEL,
}


def timed(root: Path, runs: int, *command: str) -> tuple[float, str]:
    """The median of its times, and what it printed."""
    times, environment = [], os.environ | {"DBT_VERSION_CHECK": "false"}
    for _ in range(runs):
        start = time.perf_counter()
        done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
        times.append(time.perf_counter() - start)
        if done.returncode > (command[0] == "dbt-idem"):
            raise SystemExit(done.stdout + done.stderr)
    return statistics.median(times), done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "models").mkdir()
        for path, text in FILES.items():
            (root / path).write_text(text)
        with duckdb.connect(root / "bench.duckdb") as connection:
            connection.execute(ORDERS.format(rows=options.rows))
        print(f"Starting dbt: {timed(root, options.runs, 'dbt', 'parse', '--no-partial-parse')[0]:.1f} s\n")
        print("| Model | Command | s | Times a full refresh | Wrong rows |\n|---|---|--:|--:|--:|")
        for state in ("as written", "fixed"):
            refresh, _ = timed(root, options.runs, "dbt", "run", "--full-refresh", "--vars", "delivery: 1")
            print(f"| {state} | `dbt run --full-refresh` | {refresh:.1f} | | |")
            for flags in (["--since", "all"], []):
                seconds, report = timed(
                    root, options.runs, "dbt-idem", "audit", "-t", "dev", "--format", "json", *flags
                )
                command, wrong = " ".join(["audit", *flags]), json.loads(report)["models"][0]["wrong"]
                print(f"| {state} | `{command}` | {seconds:.1f} | {seconds / refresh:.2f} | {wrong:,} |", flush=True)
            timed(root, 1, "dbt-idem", "fix")


if __name__ == "__main__":
    main()
