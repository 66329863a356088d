least({{ stamp }}, max({{ own }}))
