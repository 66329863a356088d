{# The checks of `dbt-idem verify`. Each compares inside the warehouse, and prints a few counts and keys as JSON. #}

{# A column in a form that can be grouped by. Sums of floats depend on their order, so six decimal places count. #}
{% macro dbt_idem_comparable(column) %}
    {% set name, kind = adapter.quote(column.name), column.data_type | lower %}
    {% if modules.re.search('json|xml|array|struct|record|map|row\\(|geog|geom|point|polygon|variant|object|super|user-defined', kind) %}
        {{ return(adapter.dispatch('dbt_idem_as_text')(name)) }}
    {% endif %}
    {% set is_float = modules.re.fullmatch('float\\d*|double( precision)?|real', kind) %}
    {# The offset keeps round numbers away from the edge between two steps. #}
    {{ return('floor(' ~ name ~ ' * 1000000 + 0.4321)' if is_float else name) }}
{% endmacro %}

{% macro default__dbt_idem_as_text(name) %}cast({{ name }} as {{ dbt.type_string() }}){% endmacro %}
{% macro bigquery__dbt_idem_as_text(name) %}to_json_string({{ name }}){% endmacro %}
{% macro redshift__dbt_idem_as_text(name) %}json_serialize({{ name }}){% endmacro %}
{% macro trino__dbt_idem_as_text(name) %}json_format(cast({{ name }} as json)){% endmacro %}
{% macro athena__dbt_idem_as_text(name) %}{{ trino__dbt_idem_as_text(name) }}{% endmacro %}

{% macro dbt_idem_number(sql) %}
    {{ return((run_query(sql).rows[0][0] or 0) | int) }}
{% endmacro %}

{% macro dbt_idem_count(relation) %}
    {{ return(dbt_idem_number('select count(*) from ' ~ relation)) }}
{% endmacro %}

{# Sums the surplus and the lack of a query whose rows are `shown` columns and a signed count `n`, and samples it. #}
{% macro dbt_idem_tally(sql, shown, labels) %}
    {% set rows = run_query(
        'select * from (select n, sum(case when n > 0 then n else 0 end) over () as surplus, '
        ~ 'sum(case when n < 0 then -n else 0 end) over () as lack, '
        ~ 'row_number() over (order by ' ~ shown | join(', ') ~ ', n) as place, ' ~ shown | join(', ')
        ~ ' from (' ~ sql ~ ') differing) tallied where place <= 8 order by place'
    ).rows %}
    {% set samples = [] %}
    {% for row in rows %}
        {% set values = [] %}
        {% for value in row.values()[4:] %}
            {% do values.append(none if value is none else value | string) %}
        {% endfor %}
        {% do samples.append(values) if values not in samples %}
    {% endfor %}
    {{ return({
        'extra': rows[0][1] | int if rows else 0,
        'missing': rows[0][2] | int if rows else 0,
        'columns': labels,
        'samples': samples[:3],
    }) }}
{% endmacro %}

{#
    The rows that `actual` has more and fewer of than `expected`, in the columns of `expected` but for `ignored`.
    A missing row is excused if one of the columns `excused` is NULL in it. `only` is 'extra' or 'missing'.
#}
{% macro dbt_idem_difference(actual, expected, key, ignored=[], excused=[], only=none) %}
    {% set values, names, labels, shown, null_tests = [], [], [], [], [] %}
    {% for column in adapter.get_columns_in_relation(expected) if column.name | lower not in ignored %}
        {% set name = 'c' ~ loop.index %}
        {% do values.append(dbt_idem_comparable(column) ~ ' as ' ~ name) %}
        {% do names.append(name) %}
        {% do null_tests.append(' and ' ~ name ~ ' is not null') if column.name | lower in excused %}
        {% if column.name | lower in key or not key and loop.index <= 3 %}
            {% do shown.append(name) %}
            {% do labels.append(column.name) %}
        {% endif %}
    {% endfor %}
    {% set sql %}
        select {{ names | join(', ') }}, sum(side) as n
        from (
            select {{ values | join(', ') }}, 1 as side from {{ actual }}
            union all
            select {{ values | join(', ') }}, -1 as side from {{ expected }}
        ) sides
        group by {{ names | join(', ') }}
        having {{ 'sum(side) > 0' if only != 'missing' else '1 = 0' }}
            or ({{ 'sum(side) < 0' if only != 'extra' else '1 = 0' }}{{ null_tests | join }})
    {% endset %}
    {{ return(dbt_idem_tally(sql, shown or names[:1], labels)) }}
{% endmacro %}

{% macro dbt_idem_has_null(parts) %}({{ parts | join(' is null or ') }} is null){% endmacro %}

{# `extra` counts the surplus rows of keys, and `nulls` the rows with a NULL in the key. #}
{% macro dbt_idem_key(table, parts, matches_nulls) %}
    {% set names, values = [], [] %}
    {% for part in parts %}
        {% do names.append('c' ~ loop.index) %}
        {% do values.append(part ~ ' as c' ~ loop.index) %}
    {% endfor %}
    {% set is_null = '1 = 0' if matches_nulls else dbt_idem_has_null(names) %}
    {% set keys = '(select ' ~ values | join(', ') ~ ' from ' ~ table ~ ') key_values' %}
    {% set sql %}
        select {{ names | join(', ') }}, case when {{ is_null }} then -count(*) else count(*) - 1 end as n
        from {{ keys }}
        group by {{ names | join(', ') }}
        having count(*) > 1 or {{ is_null }}
    {% endset %}
    {% set tally = dbt_idem_tally(sql, names, parts) %}
    {{ return(dict(tally, missing=0, nulls=tally.missing)) }}
{% endmacro %}

{# The key that a fixed model has, as dbt resolved it. #}
{% macro dbt_idem_key_of(name) %}
    {% set key = graph.nodes['model.' ~ project_name ~ '.' ~ name].config.unique_key %}
    {{ return([key] if key is string else key) }}
{% endmacro %}

{% macro dbt_idem_replay(replayed, full, held, marks, key, ignored, excused) %}
    {{ return(dict(
        dbt_idem_difference(replayed, full, key, ignored, excused),
        has_cut=dbt_idem_number('select count(cut_at) from ' ~ held) > 0,
        late=dbt_idem_number('select count(late_at) from ' ~ held),
        is_time=dbt_idem_is_time(adapter.get_columns_in_relation(marks)[0])
    )) }}
{% endmacro %}

{# The fixed model invents no row, and loses none but surplus rows of a key. A lone NULL key identifies no row. #}
{% macro dbt_idem_keeps_rows(fixed, original, key, parts, ignored) %}
    {% set invented = dbt_idem_difference(fixed, original, key, ignored, only='extra') %}
    {% set before, after = dbt_idem_count(original), dbt_idem_count(fixed) %}
    {% if invented.extra or before == after %}
        {{ return(dict(invented, dropped=0)) }}
    {% elif not parts %}
        {{ return(dbt_idem_difference(fixed, original, key, ignored)) }}
    {% endif %}
    {% set names, values = [], [] %}
    {% for part in parts %}
        {% do names.append('c' ~ loop.index) %}
        {% do values.append(part ~ ' as c' ~ loop.index) %}
    {% endfor %}
    {% set sql %}
        select {{ names | join(', ') }}, sum(kept) - count(*) + sum(kept) as n
        from (
            select {{ values | join(', ') }}, 1 as kept from {{ fixed }}
            union all
            select {{ values | join(', ') }}, 0 as kept from {{ original }}
        ) sides
        group by {{ names | join(', ') }}
        having sum(kept) = 0{{ ' or (c1 is null and 2 * sum(kept) < count(*))' if parts | length == 1 }}
    {% endset %}
    {{ return(dict(dbt_idem_tally(sql, names, parts), dropped=before - after)) }}
{% endmacro %}

{# On the original's table the fixed model ends with all of its own rows, and adds none. #}
{% macro dbt_idem_takeover(taken, fixed, original, key, ignored) %}
    {% set added = dbt_idem_count(taken) - dbt_idem_count(original) %}
    {{ return(dict(dbt_idem_difference(taken, fixed, key, ignored, only='missing'), extra=[added, 0] | max)) }}
{% endmacro %}

{# How long after its watermark a row was stored, by each column that may be a loader's timestamp. #}
{% macro dbt_idem_delays(table, watermark, minutes) %}
    {% set columns = adapter.get_columns_in_relation(table) %}
    {% set times, delays = [], [] %}
    {% for column in columns if dbt_idem_is_time(column) %}
        {% do times.append(column.name) %}
    {% endfor %}
    {% for mark in times if mark | lower == watermark %}
        {% for name in times if name != mark and modules.re.search('^_|load|ingest', name | lower) %}
            {% set delay = dbt.datediff(adapter.quote(mark), adapter.quote(name), 'minute') %}
            {% set row = run_query(
                'select max(delay), sum(case when delay >= ' ~ minutes ~ ' then 1 else 0 end) '
                ~ 'from (select ' ~ delay ~ ' as delay from ' ~ table ~ ') delays'
            ).rows[0] %}
            {% do delays.append({'column': name, 'minutes': row[0] | int, 'beyond': row[1] | int}) if row[0] is not none %}
        {% endfor %}
    {% endfor %}
    {{ return(delays) }}
{% endmacro %}
