{{ config(materialized='incremental', incremental_strategy='merge', unique_key='order_id') }}

select order_id, status, updated_at
from {{ source('raw', 'orders') }}
{% if is_incremental() %}
where updated_at > (select coalesce(max(updated_at), '1900-01-01') from {{ this }})
    or (order_id is not null and updated_at >= (select date_sub(max(updated_at), interval 3 day) from {{ this }}))
{% endif %}
qualify row_number() over (partition by order_id order by updated_at desc nulls last, to_json_string(status)) = 1 or order_id is null
