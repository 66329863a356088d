{{ ranking }} = 1{% if null_key %} {{ note }} or {{ null_key }} is null{% endif %}
