coalesce({{ value }}, {{ floor }})
