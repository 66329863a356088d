{{ ranking }} = 1{% if null_key %} or {{ null_key }} is null{% endif %}
