{# What the scratch copies of `dbt-idem verify` are built with. These macros exist only in its temporary project. #}

{# 1 in the first run and 2 in the second. It is read late, so that a change does not make dbt parse again. #}
{% macro dbt_idem_stage() %}
    {{ return(env_var('DBT_IDEM_STAGE', '0') | int if execute else 0) }}
{% endmacro %}

{# The distinct values of the watermark, over all inputs. #}
{% macro dbt_idem_values(inputs, since) %}
    select mark from (
        {% for input in inputs %}
        select {{ input.column }} as mark from {{ dbt_idem_input(input) }} where {{ dbt_idem_since(input.column, since) }}
        {{ 'union all' if not loop.last }}
        {% endfor %}
    ) marks
    where mark is not null
    group by mark
{% endmacro %}

{#
    The earlier watermark, `cut_at`, and up to 100 values before it to withhold. The cut is the latest value, but for the
    very last, that has another less than `minutes` before it. Only every other value is withheld, so that the table's
    maximum stays near the cut even if the model leaves some rows out.
#}
{% macro dbt_idem_held(marks, minutes) %}
    {% set is_time = execute and minutes and dbt_idem_is_time(adapter.get_columns_in_relation(marks)[0]) %}
    {% set cut %}(
        select coalesce(
            max(case when {{ dbt.datediff('earlier', 'mark', 'minute') ~ ' < ' ~ minutes if is_time else '1 = 0' }} then mark end),
            max(mark)
        ) as cut_at
        from (
            select mark, lag(mark) over (order by mark) as earlier, row_number() over (order by mark desc) as place
            from {{ marks }}
        ) neighbours
        where place > 1
    ){% endset %}
    select chosen.cut_at, recent.late_at
    from {{ cut }} chosen
    left join (
        select cut_at, min(mark) as late_at
        from (
            select cut_at, mark, ntile(200) over (order by mark desc) as slice
            from {{ marks }} cross join {{ cut }} chosen
            where mark < cut_at and {{ dbt.datediff('mark', 'cut_at', 'minute') ~ ' < ' ~ minutes if is_time else '1 = 0' }}
        ) sliced
        where slice in ({{ range(1, 200, 2) | join(', ') }})
        group by cut_at, slice
    ) recent on recent.cut_at = chosen.cut_at
{% endmacro %}

{# Drops the scratch nodes' tables, the work tables that an interrupted run can leave, and those `schemas` that are empty. #}
{% macro dbt_idem_drop(prefix, schemas) %}
    {% for node in graph.nodes.values() if node.name.startswith(prefix) and node.config.materialized != 'dbt_idem_check' %}
        {% for suffix in ['', '__dbt_tmp', '__dbt_backup'] %}
            {% do dbt_idem_drop_table(node.database, node.schema, node.alias ~ suffix) %}
        {% endfor %}
    {% endfor %}
    {# A project's own materialization may have named more tables after them. #}
    {% do dbt_idem_clean(prefix, false) if dbt_idem_has_overrides() %}
    {% do dbt_idem_say('done', true) %}
    {% for made in schemas if adapter.check_schema_exists(made.database, made.schema) %}
        {% set schema = api.Relation.create(database=made.database, schema=made.schema) %}
        {% if not adapter.dispatch('dbt_idem_names_in')(schema) %}
            {# Not dbt's drop_schema, which cascades. #}
            {% call dbt.statement('drop') %}drop schema {{ adapter.dispatch('dbt_idem_schema')(schema) }}{% endcall %}
            {% do adapter.commit() %}
        {% endif %}
    {% endfor %}
{% endmacro %}

{% macro default__dbt_idem_schema(schema) %}{{ schema.without_identifier() }}{% endmacro %}
{% macro postgres__dbt_idem_schema(schema) %}{{ schema.without_identifier().include(database=false) }}{% endmacro %}

{% macro dbt_idem_drop_table(database, schema, name) %}
    {% set relation = adapter.get_relation(database, schema, name) %}
    {% if relation %}
        {# An operation commits nothing by itself, and can commit only a transaction that it has begun. #}
        {% call statement('begin') %}select 1{% endcall %}
        {% do adapter.drop_relation(relation) %}
        {% do adapter.commit() %}
        {% do dbt_idem_say('dropped', relation | string) %}
    {% endif %}
{% endmacro %}

{# Drops the scratch tables of any run, from every schema that the project builds in. #}
{% macro dbt_idem_clean(pattern, dry_run) %}
    {% set nodes = graph.nodes.values() | selectattr('resource_type', 'in', ['model', 'seed', 'snapshot']) | list %}
    {% set real = nodes | map(attribute='alias') | map('lower') | list + graph.sources.values() | map(attribute='identifier') | map('lower') | list %}
    {% set seen = [] %}
    {% for node in nodes if (node.database, node.schema) not in seen %}
        {% do seen.append((node.database, node.schema)) %}
        {% if adapter.check_schema_exists(node.database, node.schema) %}
            {% set schema = api.Relation.create(database=node.database, schema=node.schema) %}
            {% for name in adapter.dispatch('dbt_idem_names_in')(schema) | unique if modules.re.search(pattern, name | lower) and name | lower not in real %}
                {% if dry_run %}
                    {% do dbt_idem_say('dropped', schema.incorporate(path={'identifier': name}) | string) %}
                {% else %}
                    {% do dbt_idem_drop_table(node.database, node.schema, name) %}
                {% endif %}
            {% endfor %}
        {% endif %}
    {% endfor %}
{% endmacro %}

{# Adapters put a table's name in different columns of their listing, so this gives every short text in it. #}
{% macro default__dbt_idem_names_in(schema) %}
    {% set names = [] %}
    {% for row in list_relations_without_caching(schema) %}
        {% do names.extend([row.identifier] if row.identifier is defined else row.values() | select('string') | list) %}
    {% endfor %}
    {{ return(names) }}
{% endmacro %}

{% macro bigquery__dbt_idem_names_in(schema) %}
    {{ return(run_query('select table_name from ' ~ schema ~ '.INFORMATION_SCHEMA.TABLES').columns[0].values()) }}
{% endmacro %}
