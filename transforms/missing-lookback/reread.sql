{% if not_null %}({% for part in not_null %}{{ part }} is not null and {% endfor %}{{ test }}){% else %}{{ test }}{% endif %}
