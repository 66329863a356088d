{{ config(materialized='incremental', incremental_strategy='merge', unique_key='order_id') }}

with incoming as (
    select order_id, status, updated_at, current_timestamp as dbt_loaded_at
    from {{ source('raw', 'orders') }}
    {% if is_incremental() %}
    where updated_at > (select coalesce(max(updated_at), '1900-01-01') from {{ this }})
        or (order_id is not null and updated_at >= (select dateadd(day, -3, max(updated_at)) from {{ this }}))
    {% endif %}
)

select *
from incoming
{% if is_incremental() %}
where not exists (
    select 1 from {{ this }} as loaded
    where loaded.order_id = incoming.order_id
        and loaded.updated_at >= incoming.updated_at
)
{% endif %}
qualify row_number() over (partition by order_id order by updated_at desc nulls last, status) = 1 or order_id is null
