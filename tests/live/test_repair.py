"""`dbt-idem repair`, with real dbt."""

import re
from types import SimpleNamespace

import pytest
from shop import MERGED, NEWER, ORDERS, shop
from test_verify import DBT, model, tables

REPAIR = ["repair", "--target", "dev", "--dbt", DBT]


def states(printed):
    return dict(re.findall(r"^-- (\w+): (.*)", printed, re.MULTILINE))


@pytest.fixture(scope="module")
def repaired(make_project, warehouse):
    """The fixed shop, with its tables before a repair, after one and after a second."""
    project = shop(make_project, warehouse)
    plain = model("order_id, status, updated_at", NEWER, MERGED, ORDERS)
    stored = "select order_id, status, updated_at from analytics.orders"
    for name in ["tied", "rigid"]:
        project.write(f"models/{name}.sql", plain)
    project.write("models/after_rigid.sql", plain.replace(ORDERS, "{{ ref('rigid') }}"))
    project.write("models/first_seen.sql", "{{ config(merge_exclude_columns=['status']) }}" + plain)
    project.tool("fix", "--unsafe-fixes", "--select", "orders", "tiers", "tied", "rigid", "after_rigid", "first_seen")
    project.sql(f"""
        create table analytics.tied as {stored}; insert into analytics.tied values (8, 'void', '2024-01-09');
        create table analytics.rigid (order_id int check (order_id <> 90), status text, updated_at timestamp);
        insert into analytics.rigid {stored};
        create table analytics.after_rigid as {stored};
        create table analytics.first_seen as {stored};
        create index by_status on analytics.orders (status);
        create view analytics.watching as select order_id from analytics.orders;
    """)
    if warehouse == "postgres":
        project.sql(
            "grant select on analytics.orders to public; alter default privileges grant select on tables to public"
        )
    before = tables(project)
    plan = project.tool(*REPAIR, status=1).stdout
    assert tables(project) == before
    first = project.tool(*REPAIR, "--apply", status=2)
    after = tables(project)
    second = project.tool(*REPAIR, "--apply", "--exclude", "rigid+", status=1).stdout
    return SimpleNamespace(
        project=project, before=before, plan=plan, first=first, after=after, second=second, last=tables(project)
    )


def test_the_plan_has_counts_and_sql(repaired):
    work = "2 duplicate rows to be removed, 2 missing rows to be loaded, 2 stale rows to be replaced."
    assert states(repaired.plan)["orders"] == work
    assert re.search(r"^delete from \S+orders", repaired.plan, re.MULTILINE)
    # `orders` has a key that its source has lost, and `daily` is not known to be whole before that is mended.
    refresh = re.search("dbt build --full-refresh --target dev --select (.*)", repaired.plan)[1].split()
    assert "shops+" in refresh and not {"orders+", "tiers+", "by_day+"} & set(refresh)


def test_wrong_rows_are_mended_and_no_others_are_touched(repaired):
    orders = {row[0]: row for row in repaired.after["orders"]}
    assert len(repaired.after["orders"]) == len(orders) and set(orders) == {*range(1, 101), 500}
    assert (orders[7][2], orders[95][1]) == (10, "paid")
    assert {key for key, row in orders.items() if row[4].year != 2020} == {5, 7, 90, 95}
    assert repaired.after["shops"] == [(1, 30, 6), (None, 30, 6)]
    lines = [(row[0], row[1], row[3]) for row in repaired.after["raw.lines"]]
    assert [row for row in repaired.after["by_day"] if row[0] != 99] == lines and len(repaired.after["by_day"]) == 13


def test_upstream_is_mended_before_downstream(repaired):
    assert sum(row[1] for row in repaired.after["daily"]) == sum(row[2] for row in repaired.after["orders"]) == 1006
    assert "dbt run --target dev --select revenue" in repaired.first.stdout


def test_history_and_columns_that_a_merge_leaves_are_kept(repaired):
    assert {row[0]: row[1] for row in repaired.after["tiers"]} == {98: "free", 99: "gold", 100: "free"}
    assert [(row[1], row[2].hour) for row in repaired.after["first_seen"] if row[0] == 95] == [("placed", 12)]


def test_it_refuses_with_the_reason(repaired):
    said = states(repaired.first.stdout)
    assert "not fixed yet" in said["stuck"] and "only assumed" in said["tied"] and "upstream" in said["after_rigid"]
    assert all(repaired.after[name] == repaired.before[name] for name in ["stuck", "tied", "after_rigid"])


def test_a_failure_halfway_leaves_the_old_table_and_nothing_else(repaired):
    assert "the repair of `rigid` failed" in repaired.first.stderr
    assert repaired.after["rigid"] == repaired.before["rigid"]
    made = set(repaired.after) - set(repaired.before)
    assert len(made) == 6 and all(name.startswith("dbt_idem_backup_") and "rigid" not in name for name in made)


def test_a_second_repair_changes_nothing(repaired):
    assert repaired.last == repaired.after and states(repaired.second)["orders"] == "nothing to repair."


def test_views_indexes_and_grants_survive_and_a_backup_is_private(repaired, warehouse):
    project = repaired.project
    assert len(repaired.after["watching"]) == 101
    assert project.sql("select count(*) from pg_indexes where indexname = 'by_status'") == [(1,)]
    if warehouse == "postgres":
        readable = """
            select table_name from information_schema.table_privileges
            where grantee = 'PUBLIC' and table_schema = 'analytics'
        """
        assert project.sql(readable) == [("orders",)]


def test_the_printed_sql_restores_the_table(repaired):
    restoring = re.findall(r"^--     ((?:delete|insert) .*)", repaired.first.stdout, re.MULTILINE)
    repaired.project.sql("\n".join(restoring))
    assert {name: rows for name, rows in tables(repaired.project).items() if name in repaired.before} == repaired.before


def test_a_repair_that_was_cut_short_is_finished(make_project):
    """As on a warehouse with no transactions: the plan's statements are run up to the delete."""
    project = shop(make_project, "duckdb")
    project.sql("insert into analytics.by_day values (98, '2024-03-01', 5)")
    statements = project.tool(*REPAIR, "--select", "by_day", status=1).stdout.split("begin;\n")[1].split(";\n")
    project.sql(";\n".join(statements[:4]))
    assert len(project.rows("by_day")) < 12
    assert "cut short" in project.tool(*REPAIR, "--select", "by_day", "--apply").stdout
    assert sorted(row[0] for row in project.rows("by_day")) == [*range(1, 13), 98, 99]
    assert not any("mend" in name for name in tables(project))
