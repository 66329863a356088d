({{ loaded }}.{{ time }} > {{ table }}.{{ time }} or ({{ loaded }}.{{ time }} is not null and {{ table }}.{{ time }} is null))
