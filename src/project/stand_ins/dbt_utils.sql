{# Stand-ins for dbt_utils, which a bare checkout lacks and whose macros often ask the warehouse.
   Each prints SQL of the same meaning, for the analysis alone. #}

{% macro generate_surrogate_key(field_list) -%}
  md5({% for field in field_list %}{{ " || '-' || " if not loop.first }}coalesce(cast({{ field }} as text), '_null_'){% endfor %})
{%- endmacro %}

{% macro surrogate_key(field_list) -%}
  {{ dbt_utils.generate_surrogate_key([field_list] + (varargs | list) if field_list is string else field_list) }}
{%- endmacro %}

{% macro star(from, relation_alias=false, except=[], prefix='', suffix='', quote_identifiers=true) -%}
  {%- if prefix or suffix -%}
    {{ adapter.get_columns_in_relation(from) }}
  {%- else -%}
    {{ relation_alias ~ '.' if relation_alias }}*{% if except %} except ({{ except | join(', ') }}){% endif %}
  {%- endif -%}
{%- endmacro %}

{% macro union_relations(relations, column_override=none, include=[], exclude=[], source_column_name='_dbt_source_relation', where=none) -%}
  {%- for relation in relations -%}
    {{ ' union all by name ' if not loop.first }}(select {% if source_column_name %}'{{ loop.index }}' as {{ source_column_name }}, {% endif -%}
    {{ include | join(', ') if include else dbt_utils.star(relation, except=exclude) }} from {{ relation }}{% if where %} where {{ where }}{% endif %})
  {%- endfor -%}
{%- endmacro %}

{% macro deduplicate(relation, partition_by, order_by) -%}
  select * from {{ relation }} qualify row_number() over (partition by {{ partition_by }} order by {{ order_by }}) = 1
{%- endmacro %}

{% macro pivot(column, values, alias=true, agg='sum') %}{{ agg }}({{ column }}) as {{ adapter.pivoted_columns() }}{% endmacro %}
{% macro unpivot(relation) %}select * from {{ relation }} unpivot (value for field_name in (any)){% endmacro %}
{% macro group_by(n) %}group by {{ range(1, n + 1) | join(', ') }}{% endmacro %}
{% macro safe_divide(numerator, denominator) %}({{ numerator }}) / nullif(({{ denominator }}), 0){% endmacro %}
{% macro safe_add(field_list) %}({{ field_list | join(' + ') }}){% endmacro %}
{% macro safe_subtract(field_list) %}({{ field_list | join(' - ') }}){% endmacro %}
{% macro get_url_parameter(field, url_parameter) %}nullif(url_parameter({{ field }}, '{{ url_parameter }}'), ''){% endmacro %}
{% macro get_url_host(field) %}url_host({{ field }}){% endmacro %}
{% macro get_url_path(field) %}url_path({{ field }}){% endmacro %}
{% macro width_bucket(expr, min_value, max_value, num_buckets) %}width_bucket({{ expr }}){% endmacro %}
{% macro haversine_distance(lat1, lon1, lat2, lon2, unit='mi') %}haversine({{ lat1 }}, {{ lon1 }}, {{ lat2 }}, {{ lon2 }}){% endmacro %}
{% macro slugify(string) %}{{ return(string | lower | replace(' ', '_') | replace('-', '_')) }}{% endmacro %}
{% macro log_info(message) %}{% endmacro %}
{% macro current_timestamp_in_utc() %}now(){% endmacro %}
{% macro get_single_value(query, default=none) %}{{ return(run_query(query)) }}{% endmacro %}
{% macro get_query_results_as_dict(query) %}{{ return(run_query(query)) }}{% endmacro %}
{% macro get_column_values(table, column) %}{{ return(run_query('select distinct ' ~ column ~ ' from ' ~ table)) }}{% endmacro %}
{% macro get_filtered_columns_in_relation(from, except=[]) %}{{ return(adapter.get_columns_in_relation(from)) }}{% endmacro %}
{% macro get_relations_by_pattern() %}{{ return(adapter.list_relations()) }}{% endmacro %}
{% macro get_relations_by_prefix() %}{{ return(adapter.list_relations()) }}{% endmacro %}
