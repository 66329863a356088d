{{ config(unique_key=['id', 'status']) }}
{% set first, second = 'a.b'.split('.') %}
select
    '{{ target.type }}' as adapter,
    '{{ this.identifier }} {{ model.name }} {{ project_name }}' as names,
    '{{ config.get('unique_key') | join('|') }}' as configured,
    '{{ var('missing', 'fallback').title() }} {{ env_var('DBT_IDEM_NEVER_SET', 'unset') }}' as defaults,
    '{{ second ~ first * 2 }} {{ ' x '.strip().startswith('x') }} {{ '{}-{}'.format(1, 2) }}' as strings,
    '{{ fromjson('{"n": [1, 2]}').n | sum }} {{ tojson(['a']) }} {{ range(1, 6, 2) | reject('eq', 3) | list }}' as data
from {{ ref('looped') }}
{% if execute and is_incremental() and var('statuses') is iterable %}
where id not in (select id from {{ this }})
{% endif %}
