{{
    config(
        materialized='incremental',
        incremental_strategy='merge',
        unique_key=['product_id', 'variant']
    )
}}

select
    product_id,
    variant,
    quantity,
    counted_at
from {{ ref('stg_stock') }}
{% if is_incremental() %}
where counted_at > (select max(counted_at) from {{ this }})
{% endif %}
