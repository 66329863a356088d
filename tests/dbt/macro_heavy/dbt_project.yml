name: project
profile: project
config-version: 2

vars:
  statuses: [placed, shipped]
  project:
    window: {amount: 2, unit: day}

dispatch:
  - macro_namespace: toolkit
    search_order: [project, toolkit]

models:
  project:
    +materialized: incremental
    +unique_key: id
    +meta: {time_column: updated_at}
