({{ loaded }}.{{ time }} > {{ table }}.{{ time }} or ({{ loaded }}.{{ time }} = {{ table }}.{{ time }} and ({{ loaded }}.{{ next }} >= {{ table }}.{{ next }} or {{ table }}.{{ next }} is null)))
