{# The checks of `dbt-idem verify`. Each compares inside the warehouse, and prints a few counts and keys as JSON. #}

{# Sums the surplus and the lack of a query whose rows are `shown` columns and a signed count `n`, and samples it. #}
{% macro dbt_idem_tally(sql, shown, labels, ctes='') %}
    {% set rows = run_query(
        ctes ~ ' select * from (select n, sum(case when n > 0 then n else 0 end) over () as surplus, '
        ~ 'sum(case when n < 0 then -n else 0 end) over () as lack, '
        ~ 'row_number() over (order by ' ~ shown | join(', ') ~ ', n) as place, ' ~ shown | join(', ')
        ~ ' from (' ~ sql ~ ') differing) tallied where place <= 8 order by place'
    ).rows %}
    {% set samples = [] %}
    {% for row in rows %}
        {% set values = [] %}
        {% for value in (row.values() | list)[4:] %}
            {% do values.append(none if value is none else value | string) %}
        {% endfor %}
        {% do samples.append(values) if values not in samples %}
    {% endfor %}
    {{ return({
        'extra': rows[0][1] | int if rows else 0,
        'missing': rows[0][2] | int if rows else 0,
        'columns': labels,
        'samples': samples[:3] if labels else [],
    }) }}
{% endmacro %}

{#
    The rows that `actual` has more and fewer of than `expected`, in the columns of `expected` but for `ignored`.
    Only the columns of `key` are sampled. A missing row is excused if one of the columns `excused` is NULL in it.
    `only` is 'extra' or 'missing'.
#}
{% macro dbt_idem_difference(actual, expected, key, ignored=[], excused=[], only=none) %}
    {% set columns = dbt_idem_without(adapter.get_columns_in_relation(expected), ignored) %}
    {% set shown = dbt_idem_named(columns, key) %}
    {% set excuse = dbt_idem_quoted(dbt_idem_named(columns, excused)) %}
    {% set is_excused = 'case when ' ~ (dbt_idem_has_null(excuse) if excuse else '1 = 0') ~ ' then 1 else 0 end' %}
    {% set ctes = dbt_idem_fates({
        'sides': dbt_idem_sides(columns, actual, expected),
        'compared': columns,
        'carried': [is_excused] + dbt_idem_comparables(shown),
    }) %}
    {% set names = dbt_idem_numbered('c', [is_excused] + shown)[1:] or ['is_live'] %}
    {% set sql %}
        select {{ names | join(', ') }}, sum(2 * is_live - 1) as n
        from dbt_idem_fates
        where fate <> 'same' and ({{ 'is_live = 1' if only != 'missing' else '1 = 0' }}
            or {{ 'is_live = 0 and c1 = 0' if only != 'extra' else '1 = 0' }})
        group by {{ (names + ['is_live']) | unique | join(', ') }}
    {% endset %}
    {{ return(dbt_idem_tally(sql, names, shown | map(attribute='name') | list, 'with ' ~ ctes)) }}
{% endmacro %}

{% macro dbt_idem_has_null(parts) %}({{ parts | join(' is null or ') }} is null){% endmacro %}

{# `extra` counts the surplus rows of keys, `nulls` the rows with a NULL in the key, and rows of one key differ in `differing`. #}
{% macro dbt_idem_key(table, parts, matches_nulls, ignored) %}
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
    {% set columns = dbt_idem_without(adapter.get_columns_in_relation(table), ignored) %}
    {% set differing = dbt_idem_flagged(columns, run_query(dbt_idem_differences(table, parts, columns)).rows[0]) if tally.extra else [] %}
    {{ return(dict(tally, missing=0, nulls=tally.missing, differing=differing)) }}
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

{# What a full refresh shows by itself. #}
{% macro dbt_idem_full(table, watermarks, minutes) %}
    {% set columns = adapter.get_columns_in_relation(table) %}
    {% set times = [] %}
    {% for column in dbt_idem_named(columns, watermarks) if dbt_idem_is_time(column) %}
        {% do times.append(column) %}
    {% endfor %}
    {% set found = {'rows': dbt_idem_count(table), 'is_time': times | length > 0 and times | length == watermarks | length} %}
    {% set arrival = dbt_idem_arrival(columns, times[0].name) if times else none %}
    {% if arrival %}
        {% set steps = [minutes] %}
        {% set row = run_query(dbt_idem_lateness(table, adapter.quote(times[0].name), adapter.quote(arrival), steps)).rows[0] %}
        {% do found.update({'delay': {'column': arrival, 'minutes': (row[0] or 0) | int, 'beyond': (row[2] or 0) | int}}) %}
    {% endif %}
    {{ return(found) }}
{% endmacro %}
