{{ widened }} {{ note }} and ({% if not_null[1:] %}({% endif %}{{ not_null | join(" is not null and ") }} is not null{% if not_null[1:] %}){% endif %} or {{ before }})
