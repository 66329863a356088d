{{ config(materialized='incremental', incremental_strategy='merge', unique_key='surrogate_key', pre_hook="{{ backfill_surrogate_key(['day', 'country']) }}") }}

with incoming as (
    select cast(paid_at as date) as day, nullif(country, '') as country, count(*) as orders
    from {{ source('raw', 'orders') }}
    {% if is_incremental() %}
    where cast(paid_at as date) >= (select coalesce(dateadd(day, -3, max(day)), '1900-01-01') from {{ this }})
    {% endif %}
    group by 1, 2
)

select
    *,
    {{ dbt_utils.generate_surrogate_key(['day', 'country']) }} as surrogate_key
from incoming
