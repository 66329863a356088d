"""Generated models keep the promises on generated histories. ORACLE_MODELS and ORACLE_SEED choose them."""

import os

from conftest import required
from oracle import survey
from oracle.models import Recipe

FIRST, COUNT = int(os.environ.get("ORACLE_SEED", 0)), int(os.environ.get("ORACLE_MODELS", 600))


def test_fixes_and_verdicts_hold_on_rows():
    tool = required("DBT_IDEM")
    result = survey.run(tool, [Recipe(seed) for seed in range(FIRST, FIRST + COUNT)])
    print(result.summary(), *survey.examples(tool, result, 2), sep="\n\n")
    assert not result.faults
    if COUNT >= 500:
        # A tool that did nothing would keep every promise, and so would models that do not run.
        assert result.share("fixed") > 0.5
        assert result.share("fixed, and then idempotent") > 0.3
        assert len(result.invalid) < COUNT / 50
