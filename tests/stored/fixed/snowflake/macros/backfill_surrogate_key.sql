{# Adds and fills the surrogate key in a table that was built without it. Remove it once every environment has run. #}
{% macro backfill_surrogate_key(parts, column='surrogate_key') %}
    {% if is_incremental() %}
        {% if column not in adapter.get_columns_in_relation(this) | map(attribute='name') | map('lower') %}
            {% set add_column %}alter table {{ this }} add column {{ column }} {{ dbt.type_string() }}{% endset %}
            {% do run_query(add_column) %}
        {% endif %}
        update {{ this }} set {{ column }} = {{ dbt_utils.generate_surrogate_key(parts) }} where {{ column }} is null
    {% endif %}
{% endmacro %}
