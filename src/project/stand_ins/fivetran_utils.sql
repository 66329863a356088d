{# Stand-ins for the macros that Fivetran's packages share. Each prints SQL of the same meaning, for the analysis alone. #}

{% macro timestamp_add(datepart, interval, from_timestamp) %}{{ dbt.dateadd(datepart, interval, from_timestamp) }}{% endmacro %}
{% macro timestamp_diff(first_date, second_date, datepart) %}{{ dbt.datediff(first_date, second_date, datepart) }}{% endmacro %}
{% macro string_agg(field_to_agg, delimiter) %}string_agg({{ field_to_agg }}, {{ delimiter }}){% endmacro %}
{% macro array_agg(field_to_agg) %}array_agg({{ field_to_agg }}){% endmacro %}
{% macro max_bool(boolean_field) %}bool_or({{ boolean_field }}){% endmacro %}
{% macro json_extract(string, string_path) %}json_extract({{ string }}, '{{ string_path }}'){% endmacro %}
{% macro json_parse(string, string_path) %}json_extract({{ string }}, '{{ string_path | join(".") }}'){% endmacro %}
{% macro try_cast(field, type) %}try_cast({{ field }} as {{ type }}){% endmacro %}
