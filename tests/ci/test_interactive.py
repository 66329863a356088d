"""`fix --interactive`, on a pseudo-terminal."""

import os
import pty
import select
import subprocess

import pytest
from checkout import FIXABLE, ISOLATED, Checkout

# Nothing shows that `amount` names one row.
DOUBTFUL = FIXABLE.replace("merge", "delete+insert").replace("'id'", "'amount'")
PROMPT = b"q quit] "


@pytest.fixture
def checkout(tmp_path, tool):
    return Checkout(tmp_path / "repository", tool, {f"models/{name}.sql": DOUBTFUL for name in "abc"})


def converse(checkout, *answers):
    """Types each answer at a prompt, and ends the input at any further one. Gives all that the terminal showed."""
    terminal, line = pty.openpty()
    environment = os.environ | ISOLATED | {"NO_COLOR": "1"}
    command = [os.environ["DBT_IDEM"], "fix", "--interactive"]
    fix = subprocess.Popen(command, cwd=checkout.root, env=environment, stdin=line, stdout=line, stderr=line)
    os.close(line)
    shown, answers = b"", list(answers)
    try:
        while select.select([terminal], [], [], 60)[0]:
            try:
                shown += (more := os.read(terminal, 65536))
            except OSError:
                break
            if not more:
                break
            if shown.endswith(PROMPT):
                os.write(terminal, answers.pop(0).encode() + b"\n" if answers else b"\x04")
        assert fix.wait(timeout=10) == 0 and not answers, shown.decode()
    finally:
        fix.kill()
        os.close(terminal)
    return shown.decode()


def deduplicated(checkout):
    return [name for name in "abc" if "row_number" in checkout.read(f"models/{name}.sql")]


def test_one_answer_releases_all_models_that_share_it_and_lasts(checkout):
    shown = converse(checkout, "what?", "y")
    assert "+qualify" in shown.split(PROMPT.decode())[0] and "unsafe in 3 models" in shown
    assert "one row for each `amount`?" in shown
    assert deduplicated(checkout) == ["a", "b", "c"]
    assert "meta={'dbt_idem': {'key_is_grain': true}}" in checkout.read("models/a.sql")
    checkout.tool("check")


def test_each_model_can_have_its_own_answer_and_only_a_skipped_one_is_asked_again(checkout):
    converse(checkout, "e", "y", "n", "s")
    assert deduplicated(checkout) == ["a"]
    assert "'key_is_grain': false" in checkout.read("models/b.sql") and "meta" not in checkout.read("models/c.sql")
    assert "unsafe in 1 model:" in converse(checkout, "q")


def test_the_end_of_input_answers_nothing(checkout):
    converse(checkout)
    assert deduplicated(checkout) == [] and "meta" not in checkout.git("diff")


def test_an_order_is_answered_with_columns(tmp_path, tool):
    config = "{{ config(materialized='incremental', unique_key='id', incremental_strategy='merge') }}\n"
    model = config + "select id, amount, paid_at from {{ source('raw', 'events') }}\n"
    checkout = Checkout(tmp_path / "repository", tool, {"models/a.sql": model})
    assert "Which columns" in converse(checkout, "y", "1) }}", "paid_at")
    assert "'order_by': ['paid_at']" in checkout.read("models/a.sql")
    assert "order by paid_at desc" in checkout.read("models/a.sql")


def test_it_needs_a_terminal(checkout):
    command = [os.environ["DBT_IDEM"], "fix", "--interactive"]
    done = subprocess.run(command, cwd=checkout.root, input="y\n", capture_output=True, text=True)
    assert done.returncode == 2 and "needs a terminal" in done.stderr and checkout.git("status", "--short") == ""
