{% macro cents(column) %}{{ return(adapter.dispatch('cents', 'toolkit')(column)) }}{% endmacro %}
{% macro default__cents(column) %}{{ column }} * 100{% endmacro %}
{% macro duckdb__cents(column) %}round({{ column }} * 100){% endmacro %}

{% macro label(column) %}{{ return(adapter.dispatch('label', 'toolkit')(column)) }}{% endmacro %}
{% macro default__label(column) %}the project overrides this{% endmacro %}
