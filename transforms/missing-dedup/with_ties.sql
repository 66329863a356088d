{% if null_key %}case when {{ null_key }} is null then 1 else {{ ranking }} end{% else %}{{ ranking }}{% endif %}
