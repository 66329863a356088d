"""The example project has the defects that its page describes, and `fix` removes them."""

import shutil

from conftest import TESTS


def test_shop(make_project):
    shop = make_project("duckdb")
    unwanted = shutil.ignore_patterns("profiles.yml", "target", "dbt_packages")
    shutil.copytree(TESTS.parent / "examples/shop", shop.root, dirs_exist_ok=True, ignore=unwanted)
    shop.write("profiles.yml", shop.read("profiles.yml").replace("project:", "shop:"))
    log = shop.read("models/marts/page_view_log.sql")

    shop.dbt("build", "--vars", "delivery: 1")
    assert shop.rows("orders", "order_id") == [(1,), (1,), (2,), (2,), (3,)]
    shop.dbt("run")
    assert (4,) not in shop.rows("orders", "order_id")
    assert shop.rows("stock_levels", "product_id").count((200,)) == 2

    assert "page_view_log" in shop.tool("fix").stderr
    assert shop.read("models/marts/page_view_log.sql") == log
    shop.install_dbt_utils()
    shop.dbt("run", "--full-refresh", "--vars", "delivery: 1")
    shop.dbt("run")
    statuses = ["shipped", "placed", "shipped", "placed", "placed"]
    assert shop.rows("orders", "order_id, status") == list(enumerate(statuses, 1))
    stock = [(100, "blue", 3), (100, "red", 5), (200, None, 9)]
    assert shop.rows("stock_levels", "product_id, variant, quantity") == stock
