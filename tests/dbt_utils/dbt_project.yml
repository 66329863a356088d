# Stands in for dbt_utils, so that the tests need no `dbt deps`.
name: dbt_utils
version: 1.3.0
config-version: 2
