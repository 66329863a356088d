"""Generates incremental models and histories of their sources, and holds the tool's fixes and verdicts against rows.

`models.generate` and `history.snapshots` need no tool, and `project.files` makes a dbt project of the models.
"""
