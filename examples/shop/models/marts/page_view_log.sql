-- This model appends, so a lookback would load the last three days again on every run.
{{ config(materialized='incremental', incremental_strategy='append') }}

select page, viewed_at
from {{ ref('stg_page_views') }}
{% if is_incremental() %}
where viewed_at > (select coalesce(max(viewed_at), '1900-01-01') from {{ this }})
{% endif %}
