{# Bounds what a model reads, by a filter round each of its inputs. #}

{% macro dbt_idem_input(input) %}
    {{ return(source(input.source, input.name) if input.source else ref(input.name, **input.options)) }}
{% endmacro %}

{% macro dbt_idem_since(column, since) %}
    {{ return(column ~ ' >= ' ~ adapter.dispatch('dbt_idem_day')(since) if since else '1 = 1') }}
{% endmacro %}

{# An untyped literal takes the column's type, whether that is a date or any kind of timestamp. #}
{% macro default__dbt_idem_day(day) %}'{{ day }}'{% endmacro %}
{% macro trino__dbt_idem_day(day) %}date '{{ day }}'{% endmacro %}
{% macro athena__dbt_idem_day(day) %}date '{{ day }}'{% endmacro %}

{# Puts a filter round each input in a model's SQL. `held` is the table of watermark values to withhold. #}
{% macro dbt_idem_restrict(sql, inputs, since, held=none) %}
    {% if not execute or not (since or held) %}
        {{ return(sql) }}
    {% endif %}
    {% set re = modules.re %}
    {% set gap = '(?:\\s|--[^\\n]*(?:\\n|$)|/\\*(?:[^*]|\\*(?!/))*\\*/)*' %}
    {% set clause = 'where|join|left|right|inner|full|cross|natural|asof|lateral|on|using|group|having|qualify|window|order|limit|union|except|intersect|minus' %}
    {% set restricted = namespace(sql=sql) %}
    {% for input in inputs %}
        {% set relation = dbt_idem_input(input) %}
        {% set condition -%}
            {{ dbt_idem_since(input.column, since) }}
            {%- if held %} and ({{ input.column }} is null or (
                {{ input.column }} <= (select max(cut_at) from {{ held }})
                and {{ input.column }} not in (select late_at from {{ held }} where late_at is not null)
            ))
            {%- endif %}
        {%- endset %}
        {% set pieces = re.split('(?<![\\w.])' ~ re.escape(relation | string) ~ '(?![\\w.])', restricted.sql) %}
        {% if pieces | length == 1 and held %}
            {{ exceptions.raise_compiler_error('dbt-idem: its SQL does not name ' ~ relation ~ ' in a way that can be filtered') }}
        {% endif %}
        {% set name = (relation | string).split('.')[-1] %}
        {% set parts = [pieces[0]] %}
        {% for rest in pieces[1:] %}
            {% set is_bare = re.match(gap ~ '(?:$|[,);]|(?:' ~ clause ~ ')\\b)', rest, re.IGNORECASE) %}
            {% set is_comment = '--' in pieces[loop.index0].split('\n')[-1] %}
            {% set filtered = '(select * from ' ~ relation ~ ' where ' ~ condition ~ ')' ~ (' as ' ~ name if is_bare else '') %}
            {% do parts.extend([relation | string if is_comment else filtered, rest]) %}
        {% endfor %}
        {% set restricted.sql = parts | join %}
    {% endfor %}
    {{ return(restricted.sql) }}
{% endmacro %}
