{# A comment with {{ braces }}. #}
{% set body %}
select {{ aliased('id', 'status', z='1', a=nested(['a', 'b', 'c'])) }}
from {{ ref('dispatched') }}
{% if not is_incremental() %}where true{% else %}{{ only_new() }}{% endif %}
{% endset %}
with {% call cte('recent') %}{{ body }}{% endcall %}
select *, '{% raw %}{{ kept }}{% endraw %}' as raw_text, '{{ none }} {{ (1, 'a') }} {{ {'k': [true]} }}' as python_text
from recent
