not exists (
{{ indent }}select 1 from {{ this }} as {{ loaded }}
{{ indent }}where {% for test in tests %}{% if not loop.first %}
{{ indent }}{{ indent }}and {% endif %}{{ test }}{% endfor %}
)
