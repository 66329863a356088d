{#
    `dbt-idem repair`. All rows of each wrong key are staged with what is to become of them, and then replace the
    table's. That step can be done again from the stage, so where it is no transaction, the next repair finishes it.
#}

{% macro dbt_idem_repair(job) %}
    {% set plan, table = job.plan, job.table %}
    {% if job.limit or job.lacks_key %}
        {{ return(dbt_idem_say('skipped', job.limit or 'its table does not have the key yet; run the fixed model once')) }}
    {% endif %}
    {% set tag = modules.re.sub('\\W', '_', plan.alias | lower)[:24] ~ '_' ~ local_md5(plan.alias)[:6] %}
    {% set stage = dbt_idem_beside(table, 'dbt_idem_mend_' ~ tag) %}
    {% set backup = dbt_idem_beside(table, 'dbt_idem_backup_' ~ run_started_at.strftime('%Y%m%d%H%M%S') ~ '_' ~ tag) %}
    {% set steps = dbt_idem_steps(job, stage, backup) %}
    {% if adapter.get_relation(plan.database, plan.schema, stage.identifier) %}
        {% do dbt_idem_say('unfinished', true) %}
        {% do dbt_idem_take(job, steps.resume, stage) if plan.applies %}
    {% endif %}

    {% set counted = dbt_idem_tallies(job) %}
    {% do dbt_idem_say('counted', counted) %}
    {% if plan.grain in ['assumed', 'unknown'] and counted.tallies | selectattr('tied') | list %}
        {{ return(dbt_idem_say('tied', true)) }}
    {% elif not counted.tallies | selectattr('fate', 'in', ['duplicate', 'stale', 'outdated', 'missing']) | list %}
        {{ return(none) }}
    {% endif %}
    {% for step in steps.whole if step.sql %}
        {% do dbt_idem_show(job, ('-- ' ~ step.why ~ '\n' if step.why else '') ~ step.sql) %}
    {% endfor %}
    {% if plan.applies %}
        {% set names = dbt_idem_quoted(job.columns) | join(', ') %}
        {% do dbt_idem_say('backup', {'table': table | string, 'backup': backup | string, 'stage': stage | string, 'columns': names}) %}
        {% do dbt_idem_take(job, steps.whole, stage) %}
        {% do dbt_idem_say('applied', true) %}
        {% do dbt_idem_say('left', dbt_idem_tallies(job)) %}
    {% endif %}
{% endmacro %}

{% macro dbt_idem_beside(table, name) %}
    {{ return(table.incorporate(path={'identifier': name | upper if target.type == 'snowflake' else name})) }}
{% endmacro %}

{% macro dbt_idem_steps(job, stage, backup) %}
    {% set table, names = job.table, dbt_idem_quoted(job.columns) | join(', ') %}
    {% set key_hash = dbt_idem_hash(job.key or dbt_idem_comparables(job.compared)) %}
    {% set prepare = [
        {'why': 'Back the table up.', 'sql': 'create table ' ~ backup ~ ' as select * from ' ~ table, 'makes': backup},
        {
            'why': "Stage every row of each wrong key, with what becomes of it: 'keep', 'remove' or 'load'.",
            'sql': 'create table ' ~ stage ~ ' as\nselect live.*, cast(null as ' ~ dbt.type_string() ~ ') as dbt_idem_action from ' ~ table ~ ' live where 1 = 0',
            'makes': stage,
        },
        {'sql': 'insert into ' ~ stage ~ ' (' ~ names ~ ', dbt_idem_action)\n' ~ dbt_idem_staged(job)},
    ] %}
    {% set replace = [
        {'why': 'Replace the rows of those keys.', 'sql': 'delete from ' ~ table ~ '\nwhere ' ~ key_hash ~ ' in (select ' ~ key_hash ~ ' from ' ~ stage ~ ')'},
        {'sql': 'insert into ' ~ table ~ ' (' ~ names ~ ')\nselect ' ~ names ~ ' from ' ~ stage ~ " where dbt_idem_action <> 'remove'"},
    ] %}
    {% if not dbt_idem_has_transactions() and target.type in ['duckdb', 'bigquery'] %}
        {# There a transaction can be had within one call. #}
        {% set replace = [{'why': replace[0].why, 'sql': (['begin transaction'] + replace | map(attribute='sql') | list + ['commit']) | join(';\n')}] %}
    {% endif %}
    {% set check = [{'why': 'Go on only if this gives 0: the table has changed by just the staged rows.', 'checks': true, 'sql':
        'select (select count(*) from ' ~ table ~ ') - (select count(*) from ' ~ backup ~ ')\n'
        ~ "    - coalesce(sum(case dbt_idem_action when 'load' then 1 when 'remove' then -1 else 0 end), 0) as unexplained\nfrom " ~ stage
    }] %}
    {% set drop = [{'sql': 'drop table ' ~ stage}] %}
    {% set begin, commit = ([{'sql': 'begin'}], [{'sql': 'commit'}]) if dbt_idem_has_transactions() else ([], []) %}
    {% set lock = [{'sql': 'lock table ' ~ table ~ ' in exclusive mode'}] if target.type == 'postgres' else [] %}
    {{ return({
        'whole': begin + lock + prepare + replace + check + drop + commit if dbt_idem_is_atomic() else prepare + begin + replace + check + commit + drop,
        'resume': begin + replace + commit + drop + (commit if target.type == 'postgres' else []),
    }) }}
{% endmacro %}

{# dbt 2 may send each call over another connection. #}
{% macro dbt_idem_has_transactions() %}
    {{ return(target.type in ['duckdb', 'postgres', 'redshift', 'snowflake'] and dbt_version.startswith('1.')) }}
{% endmacro %}

{# Elsewhere, making a table ends a transaction. #}
{% macro dbt_idem_is_atomic() %}{{ return(dbt_idem_has_transactions() and target.type in ['duckdb', 'postgres']) }}{% endmacro %}

{% macro dbt_idem_staged(job) %}
    {% set compared = job.compared | map(attribute='name') | list %}
    {% set values = [] %}
    {% for column in job.columns %}
        {% set name = 'c' ~ (loop.index + 1) %}
        {# A merge leaves these columns of a row as they are, and so does a repair. #}
        {% set is_kept = job.key and column.name not in compared and (column.name | lower in job.plan.kept + job.lacking or job.plan.updated and column.name | lower not in job.plan.updated) %}
        {% set old = 'first_value(' ~ name ~ ') over (partition by ' ~ dbt_idem_numbered('k', job.key) | join(', ') ~ ' order by is_live desc, place rows between unbounded preceding and unbounded following)' %}
        {% do values.append("case when fate = 'replacement' and is_single = 1 then " ~ old ~ ' else ' ~ name ~ ' end as ' ~ name if is_kept else name) %}
    {% endfor %}
    {% set sql -%}
with
{{ dbt_idem_audit_ctes(job, dbt_idem_quoted(job.columns)) }},
dbt_idem_actions as (
    select
        {{ values | join(', ') }},
        case
            when fate in ('missing', 'replacement') then 'load'
            when fate in ('duplicate', 'stale', 'outdated') then 'remove'
            when is_live = 1 then 'keep'
        end as dbt_idem_action,
        max(case when fate in ('missing', 'duplicate', 'stale', 'outdated') then 1 else 0 end) over (partition by key_hash) as is_wrong
    from dbt_idem_fates
)
select {{ dbt_idem_numbered('c', job.columns + [none])[1:] | join(', ') }}, dbt_idem_action
from dbt_idem_actions
where is_wrong = 1 and dbt_idem_action is not null
    {%- endset %}
    {{ return(sql) }}
{% endmacro %}

{% macro dbt_idem_take(job, steps, stage) %}
    {% for step in steps %}
        {% if not step.checks %}
            {% do dbt_idem_send(dbt_idem_whole(job, step.sql) if 'dbt_idem_full_refresh' in step.sql else step.sql) %}
            {% do adapter.dispatch('dbt_idem_make_private')(step.makes) if step.makes %}
            {% do dbt_idem_say('backed_up', true) if step.makes and not dbt_idem_is_atomic() %}
        {% elif dbt_idem_fetch(step.sql)[0][0] != 0 %}
            {% do dbt_idem_send('rollback') if dbt_idem_has_transactions() %}
            {% do dbt_idem_send('drop table if exists ' ~ stage) %}
            {% do dbt_idem_refuse('the table did not change by just the staged rows, so '
                ~ ('the change was rolled back' if dbt_idem_has_transactions() else 'restore it from the backup')) %}
        {% endif %}
    {% endfor %}
{% endmacro %}
