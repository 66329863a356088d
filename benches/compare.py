"""Times dbt-idem beside sqruff, sqlfluff and ripgrep on a project, or on generated ones of growing size."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = """{{{{ config(materialized='incremental', incremental_strategy='merge', unique_key='id') }}}}

with step_0 as (
{branches}
){steps}

select * from step_{last}
"""
BRANCH = """    select id, updated_at, {columns}
    from {parent}
    {{% if is_incremental() %}}
    where updated_at > (select max(updated_at) from {{{{ this }}}})
    {{% endif %}}"""
BASE = {"models": 200, "columns": 20, "ctes": 5, "depth": 5, "branches": 1, "macros": 0}
# What grows tenfold, and from which size. The sizes are large enough for the start of the process not to count.
GROWTH: dict[str, tuple[list[str], dict[str, int]]] = {
    "models": (["models"], {}),
    "columns": (["columns"], {}),
    "CTEs": (["ctes"], {}),
    "depth of refs": (["depth"], {}),
    "UNION branches": (["branches"], {"models": 20, "depth": 1, "branches": 20}),
    "macros called": (["macros"], {"models": 20, "depth": 1, "macros": 100}),
    "chained incremental models": (["models", "depth"], {"models": 100, "depth": 100}),
}


def generate(root: Path, models: int, columns: int, ctes: int, depth: int, branches: int, macros: int) -> None:
    """A project in which every model has a finding, and each `depth` models form a chain of refs."""
    (root / "models").mkdir(parents=True)
    (root / "dbt_project.yml").write_text("name: generated\n")
    names = ", ".join(f"value_{number}" for number in range(columns))
    steps = "".join(
        f",\n\nstep_{step} as (\n    select id, updated_at, {names} from step_{step - 1} where value_0 > {step}\n)"
        for step in range(1, ctes)
    )
    (root / "macros").mkdir()
    for macro in range(macros):
        body = f"{{% macro scaled_{macro}(column) %}}{{{{ column }}}} * {macro}{{% endmacro %}}\n"
        (root / "macros" / f"scaled_{macro}.sql").write_text(body)
    calls = "".join(f",\n        {{{{ scaled_{macro}('value_0') }}}} as scaled_{macro}" for macro in range(macros))
    for number in range(models):
        first = f"{{{{ ref('model_{number - 1}') }}}}" if number % depth else "{{ source('raw', 'events') }}"
        parents = [first, *(f"{{{{ source('raw', 'feed_{branch}') }}}}" for branch in range(1, branches))]
        union = "\n    union all\n".join(BRANCH.format(columns=names + calls, parent=parent) for parent in parents)
        text = MODEL.format(branches=union, steps=steps, last=ctes - 1)
        (root / "models" / f"model_{number}.sql").write_text(text)


def measure(label: str, command: list[str], folder: Path, runs: int) -> float | None:
    """Prints the median wall time, the median CPU time and the peak memory, and returns the first."""
    if not shutil.which(command[0]):
        print(f"| {label} | not installed | | |")
        return None
    walls, cpus, peak = [], [], 0
    for _ in range(runs):
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        walls.append(time.perf_counter() - start)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            sys.exit(f"`{' '.join(command)}` exited with {process.returncode} in {folder}")
        cpus.append(usage.ru_utime + usage.ru_stime)
        peak = max(peak, usage.ru_maxrss)
    megabytes = peak / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    print(f"| {label} | {statistics.median(walls):.3f} | {statistics.median(cpus):.3f} | {megabytes:.0f} |", flush=True)
    return statistics.median(walls)


def ratio(label: str, slower: float | None, faster: float | None) -> None:
    if slower and faster:
        print(f"| *{label}* | *{slower / faster:.1f} times* | | |", flush=True)


def compare(project: Path, warehouse: str, runs: int, with_sqlfluff: bool) -> None:
    flags = ["--warehouse", warehouse]
    models = sorted(path for path in project.glob("models/**/*.sql") if path.is_file())
    incremental = [path for path in models if "incremental" in path.read_text(errors="replace")]
    one = str(incremental[len(incremental) // 2].relative_to(project))
    fix = measure("dbt-idem fix --dry-run", ["dbt-idem", "fix", "--dry-run", *flags], project, runs)
    check = measure("dbt-idem check", ["dbt-idem", "check", *flags], project, runs)
    for form in ("json", "sarif"):
        measure(f"dbt-idem check --format {form}", ["dbt-idem", "check", "--format", form, *flags], project, runs)
    measure("dbt-idem check ONE_MODEL", ["dbt-idem", "check", one, *flags], project, runs)
    measure("dbt-idem explain ONE_MODEL", ["dbt-idem", "explain", one, *flags], project, runs)
    measure("ripgrep", ["rg", "--count", "is_incremental", "."], project, runs)
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch) / "config"
        settings = f"dialect = {warehouse}\nrules = CV05\n"
        config.write_text(f"[sqruff]\n{settings}")
        sqruff = measure("sqruff lint, one rule", ["sqruff", "lint", "--config", str(config), "models"], project, runs)
        ratio("sqruff against fix --dry-run", sqruff, fix)
        ratio("sqruff against check", sqruff, check)
        if with_sqlfluff:
            config.write_text(f"[sqlfluff]\n{settings}templater = jinja\nprocesses = 0\n")
            command = ["sqlfluff", "lint", "--ignore-local-config", "--config", str(config), "models"]
            measure("sqlfluff lint, one rule", command, project, 1)


def grow(scratch: Path, warehouse: str, runs: int) -> None:
    command = ["dbt-idem", "fix", "--dry-run", "--warehouse", warehouse]
    for label, (grown, start) in GROWTH.items():
        walls = []
        for factor in (1, 10):
            sizes = {name: size * factor if name in grown else size for name, size in (BASE | start).items()}
            folder = scratch / f"{label} {factor}"
            generate(folder, **sizes)
            walls.append(measure(f"dbt-idem fix --dry-run, {sizes[grown[0]]} {label}", command, folder, runs))
        ratio(f"ten times the {label}", walls[1], walls[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path, nargs="?", help="a dbt project; without it, projects are generated")
    parser.add_argument("--warehouse", default="duckdb")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--no-sqlfluff", action="store_true", help="it takes minutes on a large project")
    arguments = parser.parse_args()
    print("| Command | Wall s | CPU s | Peak MB |\n|---|--:|--:|--:|")
    if arguments.project:
        compare(arguments.project, arguments.warehouse, arguments.runs, not arguments.no_sqlfluff)
        return
    with tempfile.TemporaryDirectory() as scratch:
        generate(Path(scratch) / "base", **BASE)
        compare(Path(scratch) / "base", arguments.warehouse, arguments.runs, not arguments.no_sqlfluff)
        grow(Path(scratch), arguments.warehouse, arguments.runs)


if __name__ == "__main__":
    main()
