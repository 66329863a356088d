{% macro default__label(column) -%}
    upper({{ column }})
{%- endmacro %}

{% macro only_new(column=none, keyword='where') -%}
    {%- set column = column or config.get('meta')['time_column'] -%}
    {%- if is_incremental() -%}
        {{ keyword }} {{ column }} > (select max({{ column }}) - {{ window() }} from {{ this }})
    {%- endif -%}
{%- endmacro %}

{% macro window() %}
    {% set setting = var('window') %}
    {{ return("interval '%d %s'" | format(setting.amount, setting['unit'])) }}
{% endmacro %}

{% macro cte(name) %}{{ name }} as ({{ caller() | trim | indent(4) }}){% endmacro %}

{% macro nested(columns) %}
    {%- if columns | length == 1 %}{{ columns[0] }}{% else %}coalesce({{ columns | first }}, {{ nested(columns[1:]) }}){% endif -%}
{% endmacro %}

{% macro aliased() %}
    {%- for value in varargs %}{{ value }}, {% endfor -%}
    {%- for name, value in kwargs | dictsort %}{{ value }} as {{ name }}{{ ', ' if not loop.last }}{% endfor -%}
{% endmacro %}

{% materialization unused, default %}{{ return({'relations': []}) }}{% endmaterialization %}
