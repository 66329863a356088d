{%- set columns = ['id'] -%}
{%- set names = {'placed': 'new'} -%}
{%- do names.update({'shipped': 'done'}) -%}
{%- set counted = namespace(total=0) -%}
{%- for status in var('statuses') if status in names -%}
    {%- do columns.append("status = '" ~ status ~ "' as is_" ~ names[status] ~ '_' ~ loop.index) -%}
    {%- set counted.total = counted.total + status | length -%}
{%- endfor -%}

{% for table in ['orders', 'refunds'] %}
select {{ columns | join(', ') }}, {{ counted.total // 2 }} as half, {{ 7 / 2 }} as ratio, {{ loop.first }} as is_first
from {{ source('raw', table) }}
where status in {{ var('statuses') | map('upper') | list | string | replace('[', '(') | replace(']', ')') }}
{{ only_new('created_at', keyword='and') }}
{{ 'union all' if not loop.last }}
{% endfor %}
