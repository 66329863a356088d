row_number() over (partition by {{ key }} order by {{ order }})
