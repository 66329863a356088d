{#
    Adds and fills the surrogate key in a table that was built without it.
    A run that stops between the two is finished by the next.
    Remove it once every environment has run.
#}
{% macro backfill_surrogate_key(parts, column='surrogate_key') %}
    {% if is_incremental() %}
        {% set columns = adapter.get_columns_in_relation(this) %}
        {% if column not in columns | map(attribute='name') | map('lower') %}
            {% set add_column %}
                alter table {{ this }}
                ADD_COLUMN
            {% endset %}
            {% do run_query(add_column) %}
        {% endif %}
        {% set count_unfilled %}
            select count(*) from {{ this }} where {{ column }} is null
        {% endset %}
        {% if run_query(count_unfilled).rows[0][0] > 0 %}
            update {{ this }}
            set {{ column }} = {{ dbt_utils.generate_surrogate_key(parts) }}
            where {{ column }} is null
        {% endif %}
    {% endif %}
{% endmacro %}
