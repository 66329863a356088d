max({{ stored }})
