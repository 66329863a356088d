"""A project whose live tables are wrong in known ways. SQL builds them, since each start of dbt costs seconds."""

from test_verify import model

SOURCES = ["orders", "lines", "customers"]
ORDERS, LINES = "{{ source('raw', 'orders') }}", "{{ source('raw', 'lines') }}"
NEWER = "updated_at > (select max(updated_at) from {{ this }})"
FROM_LAST_DAY = "{} >= (select coalesce(max(day) - interval '3 days', '1900-01-01') from {{{{ this }}}})"
MERGED = ", unique_key='order_id', incremental_strategy='merge'"

# Order n is of n days after 1 January, and arrives an hour later. Order 90 arrives on day 95, 4 days behind order 94.
# Order 95 has a second version, and order 101 is past every table's watermark.
ROWS = """
    create schema analytics;
    create table raw.orders as
    select id as order_id, id % 2 as customer_id, 'placed' as status, 10 as amount,
        timestamp '2024-01-01' + id * interval '1 day' as updated_at,
        timestamp '2024-01-01 01:00' + (case when id = 90 then 95 else id end) * interval '1 day' as _loaded_at
    from generate_series(1, 101) as ids(id);
    insert into raw.orders values (95, 1, 'paid', 15, '2024-04-05 12:00', '2024-04-05 13:00');
    create table raw.customers as select id as customer_id, 'gold' as tier from generate_series(0, 1) as ids(id);
    create table raw.lines as
    select id, cast(timestamp '2024-04-01' + (id % 3) * interval '1 day' as date) as day,
        nullif(id % 2, 0) as shop, 5 as amount
    from generate_series(1, 12) as ids(id);

    create table analytics.orders as
    select order_id, status, amount, updated_at, timestamp '2020-01-01' as run_at from raw.orders
    where order_id <= 100 and order_id not in (5, 90) and status = 'placed';
    insert into analytics.orders select * from analytics.orders where order_id in (6, 97);
    insert into analytics.orders values (500, 'erased', 1, '2024-04-02', '2020-01-01');
    update analytics.orders set amount = 11 where order_id = 7;

    create table analytics.daily as
    select cast(updated_at as date) as day, sum(amount) as revenue from analytics.orders group by 1;
    update analytics.daily set revenue = revenue - 4 where day = '2024-04-01';

    create table analytics.tiers as
    select order_id, 'free' as tier, updated_at from raw.orders where order_id between 98 and 100 and order_id <> 99;

    create table analytics.by_day as select id, day, amount from raw.lines where id <> 3;
    update analytics.by_day set amount = 6 where id = 4;
    insert into analytics.by_day values (4, '2024-04-02', 6), (6, '2024-04-01', 5), (99, '2024-03-01', 5);

    create table analytics.shops as select shop, sum(amount) as amount, count(*) as lines from raw.lines group by 1;
    insert into analytics.shops values (null, 10, 2);

    create table analytics.stuck as select order_id, updated_at from raw.orders where order_id <= 98;
    insert into analytics.stuck values (0, '2999-01-01');
"""
MODELS = {
    "orders": model("order_id, status, amount, updated_at, current_timestamp as run_at", NEWER, MERGED, ORDERS),
    "daily": model(
        "cast(updated_at as date) as day, sum(amount) as revenue",
        FROM_LAST_DAY.format("cast(updated_at as date)"),
        ", unique_key='day'",
        "{{ ref('orders') }}",
        "group by 1",
    ),
    "tiers": model(
        "order_id, tier, updated_at",
        NEWER,
        MERGED + ", full_refresh=false",
        f"(select * from {ORDERS} where order_id >= 98) as recent\n"
        "join {{ source('raw', 'customers') }} using (customer_id)",
    ),
    "by_day": model("id, day, amount", FROM_LAST_DAY.format("day"), ", unique_key='day'", LINES),
    "shops": "{{ config(materialized='incremental', unique_key='shop') }}\n"
    "{{ config(meta={'dbt_idem': {'ignore_rules': 'nullable-key'}}) }}\n"
    f"select shop, sum(amount) as amount, count(*) as lines from {LINES} group by 1",
    "stuck": model(
        "order_id, updated_at", NEWER, MERGED, f"(select * from {ORDERS} where status = 'placed') as placed"
    ),
    "revenue": "{{ config(materialized='table') }} select sum(revenue) from {{ ref('daily') }}",
}
EXPOSURE = {"name": "board", "type": "dashboard", "owner": {"name": "x"}, "depends_on": ["ref('revenue')"]}


def shop(make_project, warehouse):
    project = make_project(warehouse, sources=SOURCES)
    project.sql(ROWS)
    for name, text in MODELS.items():
        project.write(f"models/{name}.sql", text)
    customers = {"name": "customers", "columns": [{"name": "customer_id", "data_tests": ["unique"]}]}
    project.write(
        "models/sources.yml",
        {"sources": [{"name": "raw", "tables": [{"name": "orders"}, {"name": "lines"}, customers]}]},
    )
    project.write("models/board.yml", {"exposures": [EXPOSURE]})
    return project
