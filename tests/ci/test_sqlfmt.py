"""`--format-with sqlfmt`, on the projects of the golden cases."""

import re
import subprocess
from pathlib import Path

from checkout import Checkout

GOLDEN = Path(__file__).parents[2] / "golden"


def test_every_fixed_file_passes_sqlfmt_and_stays_fixed(tmp_path, tool):
    files = {}
    cases = [path for path in sorted(GOLDEN.glob("*/*.case")) if re.search(r"(?m)^expect: \S+ safe", path.read_text())]
    for number, path in enumerate(cases[::4]):
        header, *parts = re.split(r"(?m)^=== (.*)\n", path.read_text().split("\n======== result")[0])
        if not re.search(r"(?m)^(include|flag|warehouse):", header):
            project = {"dbt_project.yml": "name: shop\nprofile: shop\n"}
            project |= dict(zip(parts[::2], parts[1::2], strict=True))
            files |= {
                f"case_{number}/{name}": text + "-- ⚠️\n" * name.endswith(".sql") for name, text in project.items()
            }
    checkout = Checkout(tmp_path / "repository", tool, files)
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    checkout.tool("fix", "--warehouse", "duckdb", "--commit", "--format-with", "sqlfmt", env=home)
    fixed = checkout.git("diff", "--name-only", "HEAD~1", "--", "*.sql").splitlines()
    assert len(fixed) >= 10 and checkout.git("status", "--short") == ""
    subprocess.run(["env", *map("=".join, home.items()), "sqlfmt", "--check", *fixed], cwd=checkout.root, check=True)
    assert checkout.tool("fix", "--warehouse", "duckdb", "--dry-run").stdout == ""
