select{% if with_ties %} top 1 with ties{% endif %}{{ items }}
from {{ table }}{% if alias %} as {{ alias }}{% endif %}
{%- if where %}
{{ where }}
{%- endif %}
{%- if qualify %}
qualify {{ qualify }}
{%- endif %}
{%- if with_ties %}
order by {{ with_ties }}
{%- endif %}
