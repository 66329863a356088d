{#
    What stands between a project's Jinja and the warehouse, in the temporary project. The patterns in
    `dbt_idem_settings()` are the allow-list of `src/dbt/reads.rs`.
#}

{% macro dbt_idem_say(kind, value) %}
    {% do log('dbt-idem ' ~ tojson({'kind': kind, 'node': model.name if model else '', 'value': value}), info=true) %}
{% endmacro %}

{% macro dbt_idem_refuse(reason) %}
    {% set whose = 'its ephemeral parent `' ~ model.name ~ '`: ' if model and model.config and model.config.materialized == 'ephemeral' else '' %}
    {% do exceptions.raise_compiler_error('dbt-idem refuses: ' ~ whose ~ reason) %}
{% endmacro %}

{# Stands in for dbt's own, through which `run_query` and every materialization send their SQL. #}
{% macro statement(name=none, fetch_result=false, auto_begin=true, language='sql') -%}
    {%- if execute -%}
        {%- set sql = caller() -%}
        {%- if dbt_idem_admits(name, sql) -%}
            {%- call dbt.statement(name, fetch_result=fetch_result, auto_begin=auto_begin, language=language) -%}
                {{ sql }}
            {%- endcall -%}
        {%- endif -%}
    {%- endif -%}
{%- endmacro %}

{% macro dbt_idem_admits(name, sql) %}
    {% set access = dbt_idem_settings().access %}
    {% if not (model and model.resource_type == 'model') %}
        {# dbt's own work around the nodes, which needs no new schema unless it builds. #}
        {% set named = modules.re.search('(?i)exists\\s+(?:["`]?([^."`\\s]+)["`]?\\.)?["`]?([^."`\\s;]+)', sql) if name == 'create_schema' %}
        {% do dbt_idem_note_schema(named.group(1) or target.database, named.group(2)) if named and access == 'scratch' %}
        {% if dbt_idem_has_overrides() and name != 'create_schema' %}
            {% do dbt_idem_require_scratch(sql) if access == 'scratch' else dbt_idem_require_read(sql, "the project's own macro runs", false) %}
        {% endif %}
        {% set reads = dbt_idem_settings().reads %}
        {{ return(access == 'scratch' or not modules.re.search(reads.writing, modules.re.sub(reads.inert, ' ', sql | lower))) }}
    {% endif %}
    {# A node has compiled code once its own Jinja has run, and its materialization runs. #}
    {% if compiled_code is string and access == 'scratch' %}
        {% do dbt_idem_require_scratch(sql) %}
        {% do adapter.dispatch('dbt_idem_require_harmless_calls')(sql) if dbt_idem_has_overrides() %}
    {% else %}
        {% do dbt_idem_require_read(sql, 'its Jinja runs') %}
    {% endif %}
    {{ return(true) }}
{% endmacro %}

{# See `src/dbt/overrides.rs`. Without any, all that a materialization sends is dbt's own. #}
{% macro dbt_idem_has_overrides() %}{{ return(env_var('DBT_IDEM_HAS_OVERRIDES', '') == 'yes') }}{% endmacro %}

{# Sends SQL that dbt-idem wrote, past the guard. #}
{% macro dbt_idem_send(sql) %}
    {% call dbt.statement('dbt_idem', fetch_result=false, auto_begin=false) %}{{ sql }}{% endcall %}
{% endmacro %}

{% macro dbt_idem_fetch(sql) %}
    {% call dbt.statement('dbt_idem_fetch', fetch_result=true, auto_begin=false) %}{{ sql }}{% endcall %}
    {{ return(load_result('dbt_idem_fetch').table.rows) }}
{% endmacro %}

{# The reason quotes only keywords, since SQL that is made at run time can hold values. #}
{% macro dbt_idem_require_read(sql, subject, checks_calls=true) %}
    {% set re, reads = modules.re, dbt_idem_settings().reads %}
    {% for code in re.sub(reads.inert, ' ', sql | lower).split(';') if code | trim %}
        {% set writing = re.search(reads.writing, re.sub(reads.start, ' ', code)) %}
        {% if writing %}
            {% set keywords = writing.group(1).rstrip('(').split()[:1 if '(' in writing.group(1) else 2] %}
            {% do dbt_idem_refuse(subject ~ ' `' ~ keywords | join(' ') ~ '`, which may write') %}
        {% elif not re.search(reads.start, code) or re.search(reads.unclear, code) %}
            {% do dbt_idem_refuse(subject ~ ' a statement that is not known to be a read') %}
        {% endif %}
    {% endfor %}
    {% do adapter.dispatch('dbt_idem_require_harmless_calls')(sql) if checks_calls %}
{% endmacro %}

{% macro default__dbt_idem_require_harmless_calls(sql) %}{% endmacro %}
{% macro redshift__dbt_idem_require_harmless_calls(sql) %}{% endmacro %}

{# On PostgreSQL a query can write through a function, but only through a volatile one. #}
{% macro postgres__dbt_idem_require_harmless_calls(sql) %}
    {% if dbt_idem_settings().access == 'read' %}
        {{ return(dbt_idem_send('set transaction read only')) }}
    {% endif %}
    {% set names = [] %}
    {% for before in (sql | lower).replace('"', '').split('(')[:-1] %}
        {% do names.append(modules.re.split('\\W', (before | trim)[-70:])[-1]) %}
    {% endfor %}
    {% set query %}
        select proname from pg_catalog.pg_proc
        where provolatile = 'v' and lower(proname) in ('{{ names | unique | join("', '") }}')
            and proname !~ '^(random.*|gen_random_uuid|uuid_generate_v.*|uuidv[0-9]|clock_timestamp|timeofday|system|bernoulli|pg_sleep|pg_.*_size)$'
    {% endset %}
    {% for row in (dbt_idem_fetch(query) if names else []) %}
        {% do dbt_idem_refuse('it calls `' ~ row[0] ~ '`, which may write, as it is not declared STABLE or IMMUTABLE') %}
    {% endfor %}
{% endmacro %}

{# A project can have its own materialization, strategy or adapter macros. They may change only scratch tables. #}
{% macro dbt_idem_require_scratch(sql) %}
    {% set re, settings = modules.re, dbt_idem_settings() %}
    {% set marked = re.sub('["`\\[]?\\w*dbt_idem_[0-9a-f]{6}_[\\w-]*["`\\]]?', ' dbt_idem_scratch ', sql | lower) %}
    {% set changing = '\\b(insert\\s+(?:into|overwrite)|merge\\s+into|delete\\s+from|copy\\s+into|update|truncate|call|grant'
        ~ '|(?:create|replace|alter|drop)\\s+(?:transient\\s+|unlogged\\s+)?(?:table|view)|(?:alter|drop)\\s+schema)\\s' %}
    {% set name = '\\s*(?:(?:table|into)\\s+)?(?:if\\s+(?:not\\s+)?exists\\s)?(?:\\s*\\w*\\s*\\.)*\\s*dbt_idem_scratch' %}
    {% set in_merge = '\\b(?:then|do)\\s+update\\b|[.,:]\\s*(?:update|truncate|call|grant)\\b|\\bas\\s+\\w+' %}
    {% set code = re.sub(settings.reads.inert, ' ', marked) %}
    {% set foreign = re.search(changing, re.sub(changing ~ name ~ '|' ~ in_merge, ' ', code)) %}
    {% if foreign %}
        {% do dbt_idem_refuse('its materialization runs `' ~ foreign.group(1).split() | join(' ') ~ '` on another table') %}
    {% endif %}
    {% set known = '^\\s*(?:(?:begin|commit|rollback)(?:\\s+transaction)?\\s*$'
        ~ '|(?:insert\\s+(?:into|overwrite)|merge\\s+into|delete\\s+from|update|analyze|optimize'
        ~ '|create\\s+(?:unique\\s+)?index\\s[^(]*?\\bon'
        ~ '|create\\s+(?:or\\s+replace\\s+)?(?:(?:temp|temporary|transient|unlogged)\\s+)?(?:table|view))\\s' ~ name
        ~ '(?!\\s*partition\\s+of|[^;]*\\binherits\\b)'
        ~ '|(?:truncate|drop\\s+(?:table|view))\\s' ~ name ~ '\\s*(?:cascade\\s*)?$'
        ~ '|alter\\s+(?:table|view)\\s' ~ name ~ '\\s*(?:rename\\s+to\\s' ~ name ~ '|(?:add|drop|alter|rename\\s+column|cluster|resume)\\b))' %}
    {% for one in code.split(';') if dbt_idem_has_overrides() and not re.search(known, one) %}
        {% do dbt_idem_require_read(one, 'its materialization runs', false) %}
    {% endfor %}
{% endmacro %}

{# The model's query, with those of its ephemeral parents, and its header. #}
{% macro dbt_idem_require_plain_query() %}
    {% do dbt_idem_require_read(compiled_code, 'its SQL has') %}
    {% do dbt_idem_require_read(config.get('sql_header') or '', 'its sql_header has') %}
{% endmacro %}

{# Stands in for dbt's own. The one hook that runs is a fix's backfill, on the table that tries the fix. #}
{% macro run_hooks(hooks, inside_transaction=true) %}
    {% do dbt_idem_require_plain_query() %}
    {% for hook in hooks if inside_transaction and 'dbt_idem_backfills' in model.tags %}
        {% if modules.re.search('^\\s*\\{\\{\\s*backfill_surrogate_key\\([^{}]*\\)\\s*\\}\\}\\s*$', hook.get('sql')) %}
            {% set sql = render(hook.get('sql')) | trim %}
            {% if sql %}
                {% call statement(auto_begin=true) %}{{ sql }}{% endcall %}
            {% endif %}
        {% endif %}
    {% endfor %}
{% endmacro %}

{# Stands in for dbt's own, which every materialization calls before it commits. #}
{% macro apply_grants(relation, grant_config, should_revoke=true) %}
    {% do adapter.dispatch('dbt_idem_make_private')(relation) %}
{% endmacro %}

{# Takes away what a schema's default or future grants gave a new table. #}
{% macro default__dbt_idem_make_private(relation) %}{% endmacro %}

{% macro postgres__dbt_idem_make_private(relation) %}
    {% set grantees %}
        select distinct case when grantee = 0 then 'public' else cast(cast(grantee as regrole) as text) end
        from pg_catalog.pg_class, aclexplode(relacl)
        where oid = cast('{{ relation.include(database=false) | replace("'", "''") }}' as regclass) and grantee <> relowner
    {% endset %}
    {% for row in dbt_idem_fetch(grantees) %}
        {% do dbt_idem_send('revoke all on ' ~ relation ~ ' from ' ~ row[0]) %}
    {% endfor %}
    {# With no policy, this hides the rows from `pg_read_all_data` too. #}
    {% do dbt_idem_send('alter table ' ~ relation ~ ' enable row level security') %}
{% endmacro %}

{% macro snowflake__dbt_idem_make_private(relation) %}
    {% for row in dbt_idem_fetch('show grants on table ' ~ relation) if row['privilege'] != 'OWNERSHIP' %}
        {% set is_role = row['granted_to'] == 'ROLE' %}
        {% set grantee = adapter.quote(row['grantee_name']) if is_role else row['grantee_name'] %}
        {% do dbt_idem_send('revoke ' ~ row['privilege'] ~ ' on table ' ~ relation ~ ' from ' ~ row['granted_to'] | replace('_', ' ') ~ ' ' ~ grantee) %}
    {% endfor %}
{% endmacro %}

{% macro redshift__dbt_idem_make_private(relation) %}
    {% set grantees %}
        select distinct identity_type, identity_name from svv_relation_privileges
        where namespace_name = lower('{{ relation.schema | replace("'", "''") }}')
            and relation_name = lower('{{ relation.identifier }}') and identity_name <> current_user
    {% endset %}
    {% for row in dbt_idem_fetch(grantees) %}
        {% set grantee = 'public' if row[0] == 'public' else ('' if row[0] == 'user' else row[0] ~ ' ') ~ adapter.quote(row[1]) %}
        {% do dbt_idem_send('revoke all on ' ~ relation ~ ' from ' ~ grantee) %}
    {% endfor %}
{% endmacro %}

{# Stands in for the project's own, which may grant. dbt 2 does not call it, so `statement` looks out for schemas too. #}
{% macro create_schema(relation) %}
    {% if dbt_idem_settings().access == 'scratch' %}
        {% do dbt_idem_note_schema(relation.database, relation.schema) %}
        {% do dbt.create_schema(relation) %}
    {% else %}
        {# dbt commits after this, and fails if nothing has begun. #}
        {% call statement('no_schema') %}select 1{% endcall %}
    {% endif %}
{% endmacro %}

{# Says which schemas a run makes. dbt's own test is no proof: on DuckDB it takes them all for missing. #}
{% macro dbt_idem_note_schema(database, schema) %}
    {% do dbt_idem_say('schema', {'database': database, 'schema': schema}) if not adapter.check_schema_exists(database, schema) %}
{% endmacro %}

{# A node that builds nothing. #}
{% materialization dbt_idem_check, default %}
    {% do store_raw_result('main', message='OK', code='OK', rows_affected=0) %}
    {{ return({'relations': []}) }}
{% endmaterialization %}
