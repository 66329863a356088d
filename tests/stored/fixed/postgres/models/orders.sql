{{ config(materialized='incremental', incremental_strategy='merge', unique_key='order_id') }}

with ranked as (
    select order_id, status, updated_at,
        row_number() over (partition by order_id order by updated_at desc nulls last, status::text) as row_num
    from {{ source('raw', 'orders') }}
    {% if is_incremental() %}
    where updated_at > (select coalesce(max(updated_at), '1900-01-01') from {{ this }})
        or (order_id is not null and updated_at >= (select max(updated_at) - interval '3 days' from {{ this }}))
    {% endif %}
)

select order_id, status, updated_at
from ranked
where row_num = 1 or order_id is null
