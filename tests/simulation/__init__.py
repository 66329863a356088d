"""Runs incremental models without dbt: Jinja2 renders them, an engine runs the SQL, and Python does the merge."""
