{# Lets a fix that needs dbt_utils be tried before the package is installed. #}
{% macro generate_surrogate_key(parts) %}
    {%- set terms = [] -%}
    {%- for part in parts -%}
        {%- do terms.append("'-'") if not loop.first -%}
        {%- do terms.append('coalesce(cast(' ~ part ~ ' as ' ~ dbt.type_string() ~ "), '_dbt_utils_surrogate_key_null_')") -%}
    {%- endfor -%}
    {{- dbt.hash(dbt.concat(terms)) -}}
{% endmacro %}
