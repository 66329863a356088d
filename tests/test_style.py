"""Models that pass sqlfluff's default rules still pass after the fix."""

import json
import subprocess
import sys
import textwrap

import pytest

NEWER = """\
{% if is_incremental() %}
    where updated_at > (select max(t.updated_at) from {{ this }} as t)
{% endif %}
"""
LISTED = "select\n    order_id,\n    status,\n    amount,\n    updated_at\nfrom {{ source('raw', 'orders') }}\n"
KEYED = "unique_key='order_id'"
GRAIN = "meta={'dbt_idem': {'key_is_grain': true}}"
SURE = "meta={'dbt_idem': {'key_is_grain': true, 'keys_not_null': true}}"


def cte(name, body):
    return f"{name} as (\n{textwrap.indent(body, '    ')})"


def shouted(sql):
    for word in ("select", "from", "where", "max", "as"):
        sql = sql.replace(f"{word} ", f"{word.upper()} ").replace(f"{word}\n", f"{word.upper()}\n")
    return sql.replace("max(", "MAX(")


# Each model's config, and its query.
MODELS = {
    "plain": ([KEYED, SURE], LISTED + NEWER),
    "null_key": ([KEYED, GRAIN], LISTED + NEWER),
    "capitals": ([KEYED, GRAIN], shouted(LISTED + NEWER)),
    "appends": (["meta={'dbt_idem': {'watermark_is_time': true}}"], LISTED + NEWER),
    "unfiltered": ([KEYED, SURE], LISTED),
    "final_cte": ([KEYED, GRAIN], f"with {cte('final', LISTED + NEWER)}\n\nselect * from final\n"),
    "final_list": (
        [KEYED, SURE],
        f"with {cte('orders', LISTED + NEWER)}\n\n"
        "select\n    order_id,\n    updated_at,\n    amount / 100 as dollars\nfrom orders\n",
    ),
    "sorted": ([KEYED, SURE], LISTED + NEWER + "order by updated_at\n"),
    "wide": (
        [KEYED, SURE],
        LISTED.replace("    status,\n", "".join(f"    shipping_detail_{n},\n" for n in range(24))) + NEWER,
    ),
    "stamped": ([KEYED, SURE], LISTED.replace("updated_at\n", "updated_at,\n    now() as built_at\n") + NEWER),
    "second_condition": (
        [KEYED, GRAIN],
        LISTED + "where\n    amount > 0\n" + textwrap.indent(NEWER.replace("where", "and"), "    "),
    ),
    "own_floor": (
        [KEYED, GRAIN],
        LISTED + "{% if is_incremental() %}\n    where updated_at >= (\n"
        "        select coalesce(max(t.updated_at), '2020-01-01') from {{ this }} as t\n    )\n{% endif %}\n",
    ),
    "joined": (
        [KEYED, SURE],
        "select\n    o.order_id,\n    o.updated_at,\n    c.region\nfrom {{ source('raw', 'orders') }} as o\n"
        "left join {{ ref('customers') }} as c on o.customer_id = c.customer_id\n"
        + NEWER.replace("where updated_at", "where o.updated_at"),
    ),
    "composite": (["unique_key=['order_id', 'status']", GRAIN], LISTED + NEWER),
    "daily": (
        ["unique_key='order_date'", SURE],
        "select\n    cast(updated_at as date) as order_date,\n    sum(amount) as total\n"
        "from {{ source('raw', 'orders') }}\n{% if is_incremental() %}\n    where\n        cast(updated_at as date)\n"
        "        >= (select max(t.order_date) from {{ this }} as t)\n{% endif %}\ngroup by 1\n",
    ),
    "totals": (
        ["unique_key='customer_id'", GRAIN],
        "select\n    o.customer_id,\n    max(o.updated_at) as updated_at,\n    sum(o.amount) as total\n"
        "from {{ source('raw', 'orders') }} as o\n"
        + NEWER.replace("where updated_at", "where o.updated_at")
        + "group by o.customer_id\n",
    ),
}


def violations(root, dialect):
    command = [sys.executable, "-m", "sqlfluff", "lint", "--dialect", dialect, "--format", "json", "models"]
    done = subprocess.run([*command, "--library-path", "library"], cwd=root, capture_output=True, text=True)
    files = json.loads(done.stdout)
    assert len(files) == len(MODELS), done.stderr
    return {
        file["filepath"]: [
            f"{each['start_line_no']}: {each['code']} {each['description']}" for each in file["violations"]
        ]
        for file in files
        if file["violations"]
    }


@pytest.mark.parametrize("warehouse", ["snowflake", "postgres"], ids=["with_qualify", "without_qualify"])
def test_nine_in_ten_models_still_pass_sqlfluff(tool, tmp_path, warehouse):
    for folder in ("models", "library"):
        (tmp_path / folder).mkdir()
    (tmp_path / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    (tmp_path / "library/dbt.py").write_text("def hash(part):\n    return part\n")
    (tmp_path / "library/dbt_utils.py").write_text("def generate_surrogate_key(parts):\n    return 'md5(1)'\n")
    before = {}
    for name, (config, query) in MODELS.items():
        arguments = textwrap.indent(",\n".join(["materialized='incremental'", *config]), "    ")
        before[name] = f"{{{{ config(\n{arguments}\n) }}}}\n\n{query}"
        (tmp_path / f"models/{name}.sql").write_text(before[name])
    assert violations(tmp_path, warehouse) == {}

    tool("fix", "--warehouse", warehouse, cwd=tmp_path)

    assert [name for name in MODELS if (tmp_path / f"models/{name}.sql").read_text() == before[name]] == []
    failing = violations(tmp_path, warehouse)
    assert len(failing) <= len(MODELS) // 10, json.dumps(failing, indent=2)
