{# `dbt-idem audit`. A node's code is a model's full refresh, and its `plan` is a `Plan` of `src/audit/plan.rs`. #}

{% materialization dbt_idem_audit, default %}
    {% set plan = model.config.meta.dbt_idem_plan %}
    {% set table = adapter.get_relation(plan.database, plan.schema, plan.alias) %}
    {% if table and table.type != 'view' %}
        {% set job = dbt_idem_job(plan, table) %}
        {% do dbt_idem_repair(job) if plan.repairs else dbt_idem_audit(job) %}
    {% else %}
        {% do dbt_idem_say('skipped', 'its table is not built in this target') %}
    {% endif %}
    {% do store_raw_result('main', message='OK', code='OK', rows_affected=0) %}
    {{ return({'relations': []}) }}
{% endmaterialization %}

{# The SQL with the model's query in it. Until then the query is a name, so that the SQL can be shown without it. #}
{% macro dbt_idem_whole(job, sql) %}
    {{ return(job.header ~ sql.replace('dbt_idem_full_refresh', job.get('query', ''))) }}
{% endmacro %}

{% macro dbt_idem_show(job, sql) %}
    {% do dbt_idem_say('sql', sql.replace('dbt_idem_full_refresh', job.get('query', '') if job.plan.shows_query else "/* the model's query, which may hold secrets */")) %}
{% endmacro %}

{# A dry run lists the query, and has no rows. #}
{% macro dbt_idem_ask(job, sql) %}
    {% do dbt_idem_show(job, sql) if job.plan.dry_run %}
    {{ return([] if job.plan.dry_run else dbt_idem_fetch(dbt_idem_whole(job, sql))) }}
{% endmacro %}

{% macro dbt_idem_date(value) %}{{ return('cast(' ~ value ~ ' as date)') }}{% endmacro %}

{% macro dbt_idem_days_later(value, days) %}
    {{ return(dbt_idem_date(dbt.dateadd('day', days, value).split() | join(' '))) }}
{% endmacro %}

{# A day's grace covers time zones. #}
{% macro dbt_idem_is_future(time) %}
    {{ return(dbt_idem_date(time) ~ ' > ' ~ dbt_idem_days_later(dbt.current_timestamp() | trim, 1)) }}
{% endmacro %}

{# What the queries on one table share: its columns by their roles, and the time that is compared. #}
{% macro dbt_idem_job(plan, table) %}
    {% do dbt_idem_require_plain_query() %}
    {% set columns = adapter.get_columns_in_relation(table) %}
    {% set job = {'plan': plan, 'table': table, 'columns': columns, 'header': '', 'limit': plan.limit, 'lacking': []} %}
    {% set marks = dbt_idem_named(columns, plan.marks | map(attribute='name') | list) %}
    {% set time = marks[0] if marks and dbt_idem_is_time(marks[0]) else none %}
    {% do job.update({'marks': marks, 'time': adapter.quote(time.name) if time else none, 'time_column': time}) %}
    {% do job.update(dbt_idem_period(job)) %}
    {% if not job.limit %}
        {% do dbt_idem_add_query(job) %}
    {% endif %}
    {% set shared = dbt_idem_without(columns, job.lacking) %}
    {% set has_key = dbt_idem_named(shared, plan.key_columns) | length == plan.key_columns | length %}
    {% set own = dbt_idem_without(shared, plan.stamps + plan.kept) %}
    {% set compared = dbt_idem_named(own, (plan.updated + plan.key_columns) | unique | list) if plan.updated else own %}
    {% do job.update({'key': plan.key if has_key else [], 'lacks_key': not has_key, 'compared': compared}) %}
    {{ return(job) }}
{% endmacro %}

{# The days of the table's `newest` row, of the first row to compare (`since`) and of the first to read. #}
{% macro dbt_idem_period(job) %}
    {% set plan = job.plan %}
    {% if not job.time %}
        {% set is_bounded = plan.since != 'all' and not job.limit %}
        {{ return({'limit': 'it has no time to be bounded by; --since all compares all of it'} if is_bounded else {}) }}
    {% endif %}
    {% set newest = dbt_idem_date('max(' ~ job.time ~ ')') %}
    {% set day = dbt_idem_date("'" ~ plan.since ~ "'") if plan.since not in ['all', 'recent'] else dbt_idem_days_later(newest, -30) %}
    {% set sql %}select {{ newest }} as newest, {{ day }} as since, {{ dbt_idem_days_later(day, -(plan.slice_days or 0)) }} as first_read
from {{ job.table }}
where not {{ dbt_idem_is_future(job.time) }}{% endset %}
    {% set days = [] %}
    {% for value in (dbt_idem_ask(job, sql) or [['YYYY-MM-DD'] * 3])[0] %}
        {% do days.append((value | string)[:10] if value else none) %}
    {% endfor %}
    {{ return({'newest': days[0], 'since': none if plan.since == 'all' else days[1], 'first_read': days[2]}) }}
{% endmacro %}

{% macro dbt_idem_add_query(job) %}
    {% set plan, header = job.plan, config.get('sql_header') or '' %}
    {# On BigQuery a header lasts for one script, elsewhere for the session. #}
    {% if target.type == 'bigquery' %}
        {% do job.update({'header': header ~ '\n'}) %}
    {% elif header | trim %}
        {% do dbt_idem_send(header) %}
    {% endif %}
    {% set inputs = [] %}
    {% for input in plan.inputs if plan.slice_days and job.get('since') and '__dbt__cte__' not in dbt_idem_input(input) | string %}
        {% do inputs.append(input) %}
    {% endfor %}
    {% do job.update({'query': dbt_idem_restrict(compiled_code, inputs, job.get('first_read')) | trim, 'is_sliced': inputs | length > 0}) %}
    {% set names = {} %}
    {% call dbt.statement('dbt_idem_columns', fetch_result=true, auto_begin=false) %}
        {{ job.header }} select * from ({{ '\n' ~ job.query ~ '\n' }}) full_refresh where 1 = 0
    {% endcall %}
    {% for name in load_result('dbt_idem_columns').table.column_names %}
        {% do names.update({name | lower: adapter.quote(name)}) %}
    {% endfor %}
    {% set theirs = [] %}
    {% for column in job.columns %}
        {% set name = names.get(column.name | lower) %}
        {# A contract stores a value in the declared type. #}
        {% set is_cast = name and plan.has_contract and modules.re.search('(?i)^(num|dec|real|float|double|date|time|\\w*int)', column.data_type) %}
        {% do theirs.append('cast(' ~ name ~ ' as ' ~ column.data_type ~ ')' if is_cast else name or 'null') %}
        {% do job.lacking.append(column.name | lower) if not name %}
    {% endfor %}
    {% do job.update({'theirs': theirs, 'full_refresh': '(\ndbt_idem_full_refresh\n) full_refresh'}) %}
{% endmacro %}

{# `dbt_idem_fates` for the table. c1 is a row's time, and `carried` follow it. #}
{% macro dbt_idem_audit_ctes(job, carried) %}
    {% set plan = job.plan %}
    {% set pending = [] %}
    {% for mark in plan.marks if not job.limit %}
        {% for name in dbt_idem_quoted(dbt_idem_named(job.compared, [mark.name])) %}
            {% do pending.append(name ~ (' >= ' if mark.is_open and not plan.repairs else ' > ') ~ '(select max(' ~ name ~ ') from ' ~ job.table ~ ')') %}
        {% endfor %}
    {% endfor %}
    {% set historical = [] %}
    {% set is_period = job.time and job.time_column.name | lower in plan.key_columns %}
    {% if plan.keeps_history and (plan.has_joined_values or not is_period and (plan.is_aggregate or plan.grain == 'groups')) %}
        {% do historical.append('is_single = 0 or live_age <= expected_age') %}
    {% elif is_period and (plan.is_aggregate or plan.grain == 'groups') %}
        {# The first period of an input that forgets, or that the table outlasts, may be only what is left of it. #}
        {% set first = '(select min(c1) from dbt_idem_hashed where is_live = ' %}
        {% do historical.append('c1 <= ' ~ first ~ '0)' ~ ('' if plan.keeps_history else ' and c1 > ' ~ first ~ '1)')
            ~ ('' if plan.is_aggregate else ' and live_rows > expected_rows')) %}
    {% endif %}
    {% set single = {'proved': '1 = 1', 'groups': '1 = 0'}.get(plan.grain, 'expected_rows <= 1 and key_is_tied = 0' if plan.repairs else 'key_is_tied = 0') %}
    {% set is_seen = '1 = 0' if job.limit else dbt_idem_since(job.time, job.get('since')) ~ (' or ' ~ job.time ~ ' is null' if job.get('since') and not job.is_sliced else '') %}
    {{ return(dbt_idem_fates({
        'sides': dbt_idem_sides(job.columns, job.table, job.get('full_refresh'), job.get('theirs')),
        'compared': job.compared,
        'key': job.key,
        'order': dbt_idem_named(job.compared, plan.order),
        'null_is_key': plan.null_is_key,
        'carried': [job.time or dbt_idem_date('null')] + carried,
        'is_single': single ~ (' and key_is_seen = 1' if plan.repairs and job.get('since') else '') if job.key else '1 = 0',
        'is_seen': is_seen,
        'skims': job.key and is_seen != '1 = 1' and plan.grain in ['proved', 'assumed'] and not plan.repairs,
        'is_pending': pending | join(' or ') or '1 = 0',
        'is_unseen': 'live_age < expected_age' if job.get('is_sliced') else '',
        'is_historical': historical | join(' or '),
    })) }}
{% endmacro %}

{# The number of rows by fate, side and day, and in all. They are the `Tally` of `src/audit/measured.rs`. #}
{% macro dbt_idem_tallies(job) %}
    {% set amounts = [] %}
    {% for column in dbt_idem_without(job.compared, job.plan.key_columns) if job.plan.is_aggregate and not job.limit %}
        {% set is_number = modules.re.search('(?i)^(num|dec|real|float|double|(u?(tiny|small|big|huge))?int(eger|\\d*)$)', column.data_type) %}
        {% do amounts.append(column) if is_number and amounts | length < 4 and not modules.re.search('(^|_)(id|key)$', column.name | lower) %}
    {% endfor %}
    {% set sums, nulls, any_null = [], [], ['1 = 0'] %}
    {% for column in amounts %}
        {% do sums.append(', sum(case when is_seen = 1 then c' ~ (loop.index + 1) ~ ' end) as amount' ~ loop.index) %}
    {% endfor %}
    {% for name in dbt_idem_numbered('k', job.key) %}
        {% do nulls.append(', count(*) - count(' ~ name ~ ') as nulls' ~ loop.index) %}
        {% do any_null.append(name ~ ' is null') %}
    {% endfor %}
    {% set day = 'case when not ' ~ dbt_idem_is_future('c1') ~ ' then cast(c1 as date) end' %}
    {% set common -%}
    count(*) as n,
    sum(case when {{ any_null | join(' or ') }} then 1 else 0 end) as null_keys,
    sum(case when {{ dbt_idem_is_future('c1') }} then 1 else 0 end) as future{{ nulls | join }}{{ sums | join }}
    {%- endset %}
    {% set sql -%}
with
{{ dbt_idem_audit_ctes(job, dbt_idem_quoted(amounts)) }}
select
    fate, is_live, on_day,
    sum(case when place > 1 then 1 else 0 end) as sharing,
    sum(case when own_age > 1 then 1 else 0 end) as older,
    sum(is_tied) as tied,
    {{ common }}
from (select fates.*, {{ day }} as on_day from dbt_idem_fates fates) dated
group by fate, is_live, on_day
union all
select
    'all', is_live, cast(null as date), 0, 0, 0,
    {{ common }}
from dbt_idem_hashed
group by is_live
    {%- endset %}
    {% set tallies = [] %}
    {% for row in dbt_idem_ask(job, sql) %}
        {% set tally = {'fate': row[0] | trim, 'is_live': row[1] == 1, 'day': (row[2] | string)[:10] if row[2] else none, 'nulls': [], 'amounts': []} %}
        {% for name in ['sharing', 'older', 'tied', 'rows', 'null_keys', 'future'] %}
            {% do tally.update({name: row[2 + loop.index] | int}) %}
        {% endfor %}
        {% for part in job.key %}{% do tally.nulls.append(row[8 + loop.index] | int) %}{% endfor %}
        {% for column in amounts %}{% do tally.amounts.append((row[8 + job.key | length + loop.index] or 0) | string) %}{% endfor %}
        {% do tallies.append(tally) %}
    {% endfor %}
    {{ return({
        'tallies': tallies,
        'amounts': amounts | map(attribute='name') | list,
        'rows': dbt_idem_number('select count(*) from ' ~ job.table) if not job.key and not job.plan.dry_run else none,
        'since': job.get('since'),
        'limit': job.limit,
        'lacks_key': job.lacks_key,
        'has_marks': job.marks | length > 0,
    }) }}
{% endmacro %}

{% macro dbt_idem_audit(job) %}
    {% set counted = dbt_idem_tallies(job) %}
    {% do dbt_idem_say('counted', counted) %}
    {% do dbt_idem_say('types', dbt_idem_types(job.columns)) %}
    {% set expected = counted.tallies | rejectattr('is_live') | list %}
    {% if job.key and not job.limit and (job.plan.dry_run or expected | selectattr('older') | list or expected | selectattr('tied') | list) %}
        {% set columns = dbt_idem_without(dbt_idem_without(job.columns, job.lacking), job.plan.stamps) %}
        {% for row in dbt_idem_ask(job, dbt_idem_differences(job.full_refresh, job.key, columns)) %}
            {% do dbt_idem_say('differing', dbt_idem_flagged(columns, row)) %}
        {% endfor %}
    {% endif %}
    {% set timed = [(job.table, job.time, dbt_idem_arrival(job.columns, job.time_column.name))] if job.time and not job.limit else [] %}
    {% for input in job.plan.inputs if '__dbt__cte__' not in dbt_idem_input(input) | string %}
        {% set relation, name = dbt_idem_input(input), input.column.strip('"`[]') | lower %}
        {% set columns = adapter.get_columns_in_relation(relation) %}
        {% for column in dbt_idem_named(columns, [name]) %}
            {% do dbt_idem_say('input', {'source': input.source, 'name': input.name, 'types': dbt_idem_types([column])}) %}
            {# The input has the rows that were missed too. #}
            {% set arrival = dbt_idem_arrival(columns, name) if timed and dbt_idem_is_time(column) else none %}
            {% do timed.append((relation, input.column, arrival)) if arrival %}
        {% endfor %}
    {% endfor %}
    {% for table, time, arrival in timed[1:] or timed %}
        {% do dbt_idem_audit_lateness(job, table, time, arrival, expected) %}
    {% endfor %}
{% endmacro %}

{% macro dbt_idem_types(columns) %}
    {% set types = {} %}
    {% for column in columns %}{% do types.update({column.name | lower: column.data_type | lower}) %}{% endfor %}
    {{ return(types) }}
{% endmacro %}

{# Without a time of arrival, all that is known is how far the oldest missed row is behind by now. #}
{% macro dbt_idem_audit_lateness(job, table, time, arrival, expected) %}
    {% set steps = job.plan.steps %}
    {% set missed = expected | selectattr('fate', 'in', ['missing', 'replacement']) | map(attribute='day') | select | sort %}
    {% if arrival %}
        {% set sql = dbt_idem_lateness(table, time, adapter.quote(arrival), steps, dbt_idem_since(adapter.quote(arrival), job.get('since'))) %}
    {% elif missed and job.newest %}
        {% set sql = 'select 1440 * ' ~ dbt.datediff(dbt_idem_date("'" ~ missed[0] ~ "'"), dbt_idem_date("'" ~ job.newest ~ "'"), 'day') ~ ' + 1439 as most' %}
    {% else %}
        {{ return(none) }}
    {% endif %}
    {% set numbers = [] %}
    {% for value in (dbt_idem_ask(job, sql) or [[0]])[0] %}{% do numbers.append([(value or 0) | int, 0] | max) %}{% endfor %}
    {% set unit = 60 if numbers[0] < 1440 else 1440 %}
    {% set stamp = 'cast(' ~ time ~ ' as ' ~ dbt.type_timestamp() ~ ')' %}
    {% set sql -%}
select count(*) as n
from {{ table }}
where {{ stamp }} >= (
    select cast({{ dbt.dateadd('minute', -(numbers[0] // unit + 1) * unit, 'max(' ~ stamp ~ ')').split() | join(' ') }} as {{ dbt.type_timestamp() }})
    from {{ table }} where not {{ dbt_idem_is_future(time) }}
)
    {%- endset %}
    {% for row in dbt_idem_ask(job, sql) %}
        {% do dbt_idem_say('late', {'arrival': arrival, 'minutes': numbers[0], 'counts': numbers[1:], 'reads': row[0] | int}) %}
    {% endfor %}
{% endmacro %}
