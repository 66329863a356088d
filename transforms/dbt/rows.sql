{# Compares a table with the rows that it should have, inside the warehouse, for `verify`, `audit` and `repair`. #}

{% macro dbt_idem_is_time(column) %}
    {{ return(modules.re.search('^(nullable\\()?(date|timestamp|smalldatetime)', column.data_type | lower) is not none) }}
{% endmacro %}

{# It is named as a loader names the time at which it stored a row. #}
{% macro dbt_idem_is_arrival(column) %}
    {{ return(dbt_idem_is_time(column) and modules.re.search(dbt_idem_settings().arrival, column.name | lower) is not none) }}
{% endmacro %}

{# A column in a form that can be hashed. Sums of floats depend on their order, so their last digits do not count. #}
{% macro dbt_idem_comparable(column) %}
    {% set name, kind = adapter.quote(column.name), column.data_type | lower %}
    {% if modules.re.search('json|xml|array|struct|record|map|row\\(|geog|geom|point|polygon|variant|object|super|user-defined|^money|^bit var|vector', kind) %}
        {{ return(adapter.dispatch('dbt_idem_as_text')(name)) }}
    {% elif modules.re.search('^(float\\d*|double( precision)?|real)$', kind) %}
        {# The offset keeps round numbers away from the edge between two steps. #}
        {% set log = 'log' if target.type in ['sqlserver', 'fabric'] else 'ln' %}
        {{ return('floor(case when abs(' ~ name ~ ') < 10000 then ' ~ name ~ ' * 1000000 else sign(' ~ name ~ ') * '
            ~ log ~ '(abs(' ~ name ~ ')) * 10000000000 end + 0.4321)') }}
    {% endif %}
    {{ return('cast(' ~ name ~ ' as int)' if kind == 'boolean' and target.type == 'redshift' else name) }}
{% endmacro %}

{% macro default__dbt_idem_as_text(name) %}cast({{ name }} as {{ dbt.type_string() }}){% endmacro %}
{% macro bigquery__dbt_idem_as_text(name) %}to_json_string({{ name }}){% endmacro %}
{% macro redshift__dbt_idem_as_text(name) %}json_serialize({{ name }}){% endmacro %}
{% macro trino__dbt_idem_as_text(name) %}json_format(cast({{ name }} as json)){% endmacro %}
{% macro athena__dbt_idem_as_text(name) %}{{ trino__dbt_idem_as_text(name) }}{% endmacro %}

{# A hash of some values, in which NULL is a value and the borders between them count. #}
{% macro dbt_idem_hash(values) %}{{ return(adapter.dispatch('dbt_idem_hash_of')(values or ['1']) | trim) }}{% endmacro %}

{% macro default__dbt_idem_hash_of(values) %}
    {% set terms = ["''"] %}
    {% for value in values %}
        {% do terms.append('coalesce(' ~ dbt.hash(value) | trim ~ ", '-')") %}
    {% endfor %}
    {{ dbt.hash(dbt.concat(terms)) }}
{% endmacro %}
{% macro redshift__dbt_idem_hash_of(values) %}{{ default__dbt_idem_hash_of(values) }}{% endmacro %}
{% macro duckdb__dbt_idem_hash_of(values) %}hash({{ values | join(', ') }}){% endmacro %}
{% macro snowflake__dbt_idem_hash_of(values) %}hash({{ values | join(', ') }}){% endmacro %}
{% macro postgres__dbt_idem_hash_of(values) %}hash_record_extended(row({{ values | join(', ') }}), 0){% endmacro %}
{% macro bigquery__dbt_idem_hash_of(values) %}farm_fingerprint(to_json_string(struct({{ values | join(', ') }}))){% endmacro %}
{% macro clickhouse__dbt_idem_hash_of(values) %}sipHash64(toString(tuple({{ values | join(', ') }}))){% endmacro %}

{% macro dbt_idem_comparables(columns) %}
    {% set values = [] %}
    {% for column in columns %}
        {% do values.append(dbt_idem_comparable(column)) %}
    {% endfor %}
    {{ return(values) }}
{% endmacro %}

{% macro dbt_idem_quoted(columns) %}
    {% set names = [] %}
    {% for column in columns %}
        {% do names.append(adapter.quote(column.name)) %}
    {% endfor %}
    {{ return(names) }}
{% endmacro %}

{# Those of `columns` that have one of the `names`, which are in lower case, in the order of the names. #}
{% macro dbt_idem_named(columns, names) %}
    {% set found = [] %}
    {% for name in names %}
        {% for column in columns if column.name | lower == name %}
            {% do found.append(column) %}
        {% endfor %}
    {% endfor %}
    {{ return(found) }}
{% endmacro %}

{% macro dbt_idem_without(columns, names) %}
    {% set found = [] %}
    {% for column in columns if column.name | lower not in names %}
        {% do found.append(column) %}
    {% endfor %}
    {{ return(found) }}
{% endmacro %}

{% macro dbt_idem_numbered(stem, values) %}
    {% set names = [] %}
    {% for value in values %}
        {% do names.append(stem ~ loop.index) %}
    {% endfor %}
    {{ return(names) }}
{% endmacro %}

{% macro dbt_idem_number(sql) %}
    {{ return((run_query(sql).rows[0][0] or 0) | int) }}
{% endmacro %}

{% macro dbt_idem_count(relation) %}
    {{ return(dbt_idem_number('select count(*) from ' ~ relation)) }}
{% endmacro %}

{# The rows of two tables in one, told apart by `dbt_idem_live`. `theirs` gives the second one's values, if not by name. #}
{% macro dbt_idem_sides(columns, live, expected, theirs=none) -%}
        select {{ dbt_idem_quoted(columns) | join(', ') }}, 1 as dbt_idem_live from {{ live }}
        {%- if expected %}
        union all
        select {{ (theirs or dbt_idem_quoted(columns)) | join(', ') }}, 0 as dbt_idem_live from {{ expected }}
        {%- endif %}
{%- endmacro %}

{#
    CTEs that end in `dbt_idem_fates`, which has every row of each key that is not plainly right, with its `fate`:

        on both sides   same, pending, historical, unseen (outside the time that is compared)
        live            duplicate, stale, outdated (gone from a group that is still there), extra (its key is gone)
        expected        missing, replacement (of a stale row), superseded (by a later version)

    `how` has `sides` and the columns that are `compared`, and may have:

        key          expressions. Without them, a row is its own key.
        null_is_key  a NULL in a key of one part names a row
        is_single    when a key should have one row, the latest by `order`; else its rows are compared as a bag
        carried      expressions, which become c1, c2, ...
        is_seen, is_pending   conditions on a row; `skims` if a row that is not seen need not be hashed
        is_unseen, is_historical   conditions on the rows of a key that differ
#}
{% macro dbt_idem_fates(how) -%}
    {%- do exceptions.raise_compiler_error('the table has no column to compare') if not how.compared -%}
    {%- set key, order, carried = how.get('key', []), how.get('order', []), how.get('carried', []) -%}
    {%- set row_hash = dbt_idem_hash(dbt_idem_comparables(how.compared)) -%}
    {%- set is_seen = how.get('is_seen', '1 = 1') -%}
    {%- set before, after = ('case when ' ~ is_seen ~ ' then ', ' end') if how.get('skims') else ('', '') -%}
    {%- set own = [] -%}
    {%- for column in how.compared if not dbt_idem_is_arrival(column) %}{% do own.append(column) %}{% endfor -%}
    {%- set has_own_hash = key and own | length < how.compared | length -%}
    {%- set own_hash = 'own_hash' if has_own_hash else 'row_hash' -%}
    {%- set has_keyless = key | length == 1 and not how.get('null_is_key') -%}
    {%- set group = (dbt_idem_numbered('k', key) + (['case when k1 is null then row_hash end'] if has_keyless else [])) | join(', ') or 'row_hash' -%}
    {%- set times, latest = [], [] -%}
    {%- for name in dbt_idem_numbered('o', order) -%}
        {%- do times.append(', ' ~ name) -%}
        {%- do latest.append('case when ' ~ name ~ ' is null then 1 else 0 end, ' ~ name ~ ' desc') -%}
    {%- endfor -%}
    {%- set of_time = 'over (partition by ' ~ group ~ ', is_live' ~ times | join ~ ')' -%}
    {%- set of_key, of_row = 'over (partition by ' ~ group ~ ')', 'over (partition by key_hash, row_hash)' -%}
-- The table's rows (is_live = 1) and those that it should have, each with a hash of its key and of its values.
dbt_idem_hashed as (
    select
        dbt_idem_live as is_live,
        {%- for stem, values in [('k', key), ('o', dbt_idem_quoted(order)), ('c', carried)] %}
        {%- for value in values %} {{ value }} as {{ stem }}{{ loop.index }},{% endfor %}
        {%- endfor %}
        {{ dbt_idem_hash(key) if key else row_hash }} as key_hash,
        {{ before ~ row_hash ~ after }} as row_hash,
        {%- if has_own_hash %}
        {{ before ~ dbt_idem_hash(dbt_idem_comparables(own)) ~ after }} as own_hash,
        {%- endif %}
        case when {{ is_seen }} then 1 else 0 end as is_seen,
        case when dbt_idem_live = 0 and ({{ how.get('is_pending', '1 = 0') }}) then 1 else 0 end as is_pending
    from (
        {{ how.sides }}
    ) sides{{ ' where ' ~ is_seen if not key }}
),
-- Only the keys that do not have the same one row on each side go on.
dbt_idem_counted as (
    select
        suspects.*,
        sum(is_live) {{ of_key }} as live_rows,
        sum(1 - is_live) {{ of_key }} as expected_rows,
        sum(is_live) {{ of_row }} as live_copies,
        sum(1 - is_live) {{ of_row }} as expected_copies,
        max(is_seen) {{ of_key }} as key_is_seen,
        max(is_pending) {{ of_key }} as key_is_pending,
        {{ 'rank() over (partition by ' ~ group ~ ' order by ' ~ latest | join(', ') ~ ')' if order else '1' }} as age,
        {{ 'rank() over (partition by ' ~ group ~ ', is_live order by ' ~ latest | join(', ') ~ ')' if order else '1' }} as own_age,
        case when min({{ own_hash }}) {{ of_time }} <> max({{ own_hash }}) {{ of_time }} then 1 else 0 end as is_tied
    from dbt_idem_hashed suspects
    where key_hash in (
        select key_hash from dbt_idem_hashed where is_seen = 1
        group by key_hash having count(*) <> 2 or min(is_live) = max(is_live) or min(row_hash) <> max(row_hash)
        {%- if key and is_seen != '1 = 1' %}
        union all
        select key_hash from dbt_idem_hashed where is_live = 1 group by key_hash having count(*) > 1
        {%- endif %}
    )
),
-- A row's age is its place among the versions of its key; the latest has 1.
dbt_idem_aged as (
    select
        counted.*,
        min(case when is_live = 1 then age end) {{ of_key }} as live_age,
        min(case when is_live = 0 then age end) {{ of_key }} as expected_age,
        max(case when own_age = 1 and (is_live = 0 or expected_rows = 0) then is_tied else 0 end) {{ of_key }} as key_is_tied
    from dbt_idem_counted counted
),
-- Where a key should have one row, the first of each side stands for it: the right one, or else the latest.
dbt_idem_placed as (
    select
        aged.*,
        case when ({{ how.get('is_single', '1 = 0') }}){{ ' and k1 is not null' if has_keyless }} then 1 else 0 end as is_single,
        row_number() over (partition by key_hash, row_hash, is_live order by age) as repetition,
        row_number() over (
            partition by {{ group }}, is_live
            order by case when live_copies > 0 and expected_copies > 0 and age = expected_age then 0 else 1 end, age, row_hash
        ) as place
    from dbt_idem_aged aged
),
dbt_idem_sorted as (
    select
        placed.*,
        case
            when is_single = 1 and place > 1 then case when is_live = 1 then 'duplicate' else 'superseded' end
            when key_is_seen = 0 then 'unseen'
            when (is_single = 0 or age = expected_age) and live_copies > 0 and expected_copies > 0
                and (is_single = 1 or repetition <= live_copies and repetition <= expected_copies) then 'same'
            when is_single = 0 and is_live = 1 and expected_copies > 0 then 'duplicate'
            when key_is_pending = 1 then 'pending'
            when expected_rows = 0 then 'extra'
            when live_rows = 0 then 'missing'
            {%- for fate in ['unseen', 'historical'] if how.get('is_' ~ fate) %}
            when {{ how['is_' ~ fate] }} then '{{ fate }}'
            {%- endfor %}
            else 'differs'
        end as state
    from dbt_idem_placed placed
),
-- A row that differs is paired with one of its key from the other side, while there is one.
dbt_idem_fates as (
    select
        sorted.*,
        case
            when state <> 'differs' then state
            when row_number() over (partition by {{ group }}, state, is_live order by place)
                <= count(*) over (partition by {{ group }}, state) - count(*) over (partition by {{ group }}, state, is_live)
                then case when is_live = 1 then 'stale' else 'replacement' end
            else case when is_live = 1 then 'outdated' else 'missing' end
        end as fate
    from dbt_idem_sorted sorted
)
{%- endmacro %}

{# A query that gives 1 for each of `columns` in which some rows of one key differ. #}
{% macro dbt_idem_differences(table, key, columns) -%}
select {% for column in columns %}max(case when c{{ loop.index }} > 1 then 1 else 0 end) as c{{ loop.index }}{{ ', ' if not loop.last }}{% endfor %}
from (
    select {% for column in columns %}count(distinct {{ dbt_idem_hash([dbt_idem_comparable(column)]) }}) as c{{ loop.index }}{{ ', ' if not loop.last }}{% endfor %}
    from {{ table }}
    where {{ key[0] ~ ' is not null and ' if key | length == 1 }}{{ dbt_idem_hash(key) }} in (
        select {{ dbt_idem_hash(key) }} from {{ table }} group by {{ dbt_idem_hash(key) }} having count(*) > 1
    )
    group by {{ key | join(', ') }}
) shared
{%- endmacro %}

{% macro dbt_idem_flagged(columns, row) %}
    {% set names = [] %}
    {% for column in columns %}
        {% do names.append(column.name) if row[loop.index0] %}
    {% endfor %}
    {{ return(names) }}
{% endmacro %}

{# The name of the column that says when a row arrived, unless that is the watermark itself. #}
{% macro dbt_idem_arrival(columns, watermark) %}
    {% for column in columns if dbt_idem_is_arrival(column) and column.name | lower != watermark | lower %}
        {{ return(column.name) }}
    {% endfor %}
    {{ return(none) }}
{% endmacro %}

{#
    A query for how far rows were behind the newest one that had arrived before them: the most minutes, the number of
    rows, and how many were behind by more than each of `steps`. Unlike the plain delay, this is the lookback that
    would have caught them, and a first bulk load is not late.
#}
{% macro dbt_idem_lateness(table, mark, arrival, steps, condition='1 = 1') -%}
{%- set minute = dbt.date_trunc('minute', 'cast(' ~ arrival ~ ' as ' ~ dbt.type_timestamp() ~ ')') | trim -%}
select max(behind) as most, count(*) as n
    {%- for step in steps %}, sum(case when behind > {{ step }} then 1 else 0 end) as n{{ loop.index }}{% endfor %}
from (
    select coalesce({{ dbt.datediff('arrived.mark', 'loads.newest', 'minute') | trim }}, 0) as behind
    from (select {{ mark }} as mark, {{ minute }} as arrival from {{ table }} where {{ condition }}) arrived
    join (
        select arrival, max(mark) over (order by arrival rows between unbounded preceding and 1 preceding) as newest
        from (
            {#- A time that lies ahead of its own arrival is a mistake, and makes no other row late. #}
            select {{ minute }} as arrival, max(case when {{ dbt.datediff(arrival, mark, 'day') | trim }} <= 1 then {{ mark }} end) as mark
            from {{ table }} where {{ condition }}
            group by {{ minute }}
        ) minutes
    ) loads on loads.arrival = arrived.arrival
) delays
{%- endmacro %}
