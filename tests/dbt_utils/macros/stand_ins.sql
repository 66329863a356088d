{# Gives the same hash as the real macro. #}
{% macro generate_surrogate_key(field_list) -%}
    md5({% for field in field_list -%}
        coalesce(cast({{ field }} as {{ dbt.type_string() }}), '_dbt_utils_surrogate_key_null_')
        {%- if not loop.last %} || '-' || {% endif %}
    {%- endfor %})
{%- endmacro %}

{% test unique_combination_of_columns(model, combination_of_columns) %}
    select {{ combination_of_columns | join(', ') }} from {{ model }}
    group by {{ combination_of_columns | join(', ') }} having count(*) > 1
{% endtest %}
