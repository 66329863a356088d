# What each warehouse can do, and how it spells what the rewrites write. `docs/warehouses.md` says how each was tested.
#
# The spellings are minijinja templates in lower case, and are put into the model's keyword case. A word with a capital
# letter, a quoted string and a value passed through `keep` stay as they are.
#
#   parent_adapter     the adapter whose macros dbt's dispatch tries next
#   default_strategy   dbt's strategy when a model has a key and names none
#   null_safe_merge    whether a NULL in the key matches a NULL: always, never, or with dbt's flag
#   null_safe_delete   it does under delete+insert, in a key of several columns
#   qualify            has QUALIFY; `qualify_needs_alias` if a table right before it must have an alias
#   aliases_in_where   WHERE sees the aliases of the select list
#   aliases_in_select  an item of the select list sees the aliases before it
#   aliases_come_first  in GROUP BY and QUALIFY, an alias hides a column of its name
#   rows_from_select   a function in the select list can give several rows
#   functions_write    a function that a SELECT calls can change a table
#   casts_give_null    a cast of a bad value gives NULL, and no error
#   merge_refuses_two  MERGE fails if two new rows match one of the table's
#   has_delete_insert  every release of the adapter has the delete+insert strategy
#   always_overwrites  `insert_overwrite` replaces just the partitions that it is given, on any table that can be merged
#   names_keep_case    a name without quotes must have the column's case
#   unit_comes_last    `date_trunc` takes the unit after the value
#   concat_skips_nulls  `concat` never gives NULL
#   max_by_skips_nulls  `max_by` passes over the rows whose value is NULL
#   top_with_ties      has TOP 1 WITH TIES
#   nested_with        allows WITH inside a CTE
#   drop_column        the word that leaves a column out of a star
#   hours_from_date    can subtract hours from a DATE, and compare the result with one
#   null_max_is_zero   max() of no rows is zero, not NULL
#   overwrites_table   insert_overwrite replaces the whole table
#   text_is_rounded    a cast to text drops the seconds of a DATETIME and the digits of a FLOAT
#   inexact_text       how a cast to text can lose a value: a timestamp's `digits` after the milliseconds; the `zone` of
#                      one that has it, or `any_zone` if all do; `letters` outside a code page
#   prunes_on_constants  only a constant bound, and no subquery, lets it skip partitions
#   alters_iceberg_apart  ALTER TABLE refuses an Iceberg table
#   config_keys        model configs that only this adapter has
#
#   minus     `value` less `amount` of `unit`        floor     a time before any row
#   trunc     `value` cut down to `unit`             latest    newest `value` first, NULLs last
#   pasted    `value`, the string of a fetched date or timestamp, as a time that keeps its zone
#   least     the earlier of the times `left` and `right`
#   same      `left` equals `right`, NULLs too, for any type
#   ties      `columns` as sort terms that are valid for any type
#   row       the whole row of `table`, without `stamps`, as one such term
#   quoted    a column whose `name` is a reserved word and was written without quotes
#   pack      the row of `table` as one column       unpack    `field` of it, from `column` of `table`
#
# `boolean_has_no_text` and `cannot_partition_by_float` say what the warehouse refuses.
# `ties_in_select` and `row_in_select` say that the term is valid only in a select list, where `key` is also given.
# `row_is_hash` says that a run stamp in the row changes the order, unless `row` leaves `stamps` out.

defaults: &defaults
  default_strategy: merge
  null_safe_merge: never
  qualify: true
  nested_with: true
  merge_refuses_two: true
  has_delete_insert: true
  hours_from_date: true
  inexact_text: [zone]
  spellings: &spellings
    minus: "{{ value }} - interval '{{ amount }} {{ unit }}{{ 's' if amount != 1 }}'"
    pasted: "cast({{ value }} as timestamptz)"
    floor: "'1900-01-01'"
    trunc: "date_trunc('{{ unit }}', {{ value }})"
    least: "least({{ left }}, {{ right }})"
    latest: "{{ value }} desc nulls last"
    same: "{{ left }} is not distinct from {{ right }}"
    ties: "{{ columns | join(comma) }}"
    quoted: '"{{ name | lower | keep }}"'
    add_column: "add column {{ column }} {{ type }}"

warehouses:
  - <<: *defaults
    name: snowflake
    aliases_in_select: true
    aliases_in_where: true
    dialect: snowflake
    null_safe_merge: flag
    drop_column: exclude
    overwrites_table: true
    alters_iceberg_apart: true
    inexact_text: [digits, zone]
    row_in_select: true
    config_keys: [snowflake_warehouse, transient, copy_grants, automatic_clustering, query_tag]
    lexicon: {backslash_escapes: true, slash_comments: true, colon_paths: true}
    spellings:
      <<: *spellings
      minus: "dateadd({{ unit }}, -{{ amount }}, {{ value }})"
      pasted: "cast({{ value }} as timestamp_ltz)"
      quoted: '"{{ name | upper | keep }}"'
      row: "hash(*{% if stamps %} exclude ({{ stamps | join(', ') }}){% endif %})"

  - <<: *defaults
    name: bigquery
    aliases_come_first: true
    prunes_on_constants: true
    always_overwrites: true
    has_delete_insert: false
    dialect: bigquery
    unit_comes_last: true
    hours_from_date: false
    null_safe_merge: flag
    drop_column: except
    cannot_partition_by_float: true
    inexact_text: []
    config_keys: [require_partition_filter, partition_expiration_days, hours_to_expiration, copy_partitions]
    lexicon: {backslash_escapes: true, double_quoted_strings: true, triple_quoted_strings: true, hash_comments: true}
    spellings:
      <<: *spellings
      # Subtracting an interval would make a DATETIME of a DATE.
      minus: "{% if unit == 'day' %}date_sub({{ value }}, interval {{ amount }} day){% else %}{{ value }} - interval {{ amount }} {{ unit }}{% endif %}"
      # A DATE, a DATETIME and a TIMESTAMP cannot all be compared with one type.
      pasted: null
      trunc: "date_trunc({{ value }}, {{ unit }})"
      same: "to_json_string({{ left }}) = to_json_string({{ right }})"
      ties: "to_json_string({% if columns[1:] %}struct({{ columns | join(', ') }}){% else %}{{ columns[0] }}{% endif %})"
      quoted: "`{{ name | keep }}`"
      row: "to_json_string({{ table }})"

  - <<: *defaults
    name: databricks
    aliases_in_select: true
    rows_from_select: true
    casts_give_null: true
    has_delete_insert: false
    parent_adapter: spark
    dialect: databricks
    null_safe_merge: always
    null_safe_delete: true
    drop_column: except
    row_in_select: true
    inexact_text: [any_zone]
    config_keys: [liquid_clustered_by, databricks_compute, databricks_tags]
    lexicon: &spark_lexicon {backslash_escapes: true, double_quoted_strings: true, nested_comments: true, colon_paths: true}
    spellings: &spark
      <<: *spellings
      minus: "{{ value }} - interval {{ amount }} {{ unit }}{{ 's' if amount != 1 }}"
      pasted: "cast({{ value }} as timestamp)"
      floor: "date '1900-01-01'"
      same: "to_json(array({{ left }})) = to_json(array({{ right }}))"
      ties: "to_json(struct({{ columns | join(', ') }}))"
      quoted: "`{{ name | keep }}`"
      row: "to_json(struct(*))"
      add_column: "add columns ({{ column }} {{ type }})"

  - <<: *defaults
    name: spark
    aliases_in_select: true
    rows_from_select: true
    casts_give_null: true
    has_delete_insert: false
    dialect: databricks
    default_strategy: append
    qualify: false
    inexact_text: [any_zone]
    lexicon: *spark_lexicon
    spellings:
      <<: *spark
      pack: "struct(*)"
      unpack: "{{ column }}.{{ field }}"

  - <<: *defaults
    name: redshift
    aliases_in_select: true
    parent_adapter: postgres
    aliases_in_where: true
    dialect: redshift
    default_strategy: delete+insert
    qualify_needs_alias: true
    boolean_has_no_text: true
    nested_with: false
    drop_column: exclude
    config_keys: [sort_type, dist]
    lexicon: {backslash_escapes: true}
    spellings:
      <<: *spellings
      same: "({{ left }} = {{ right }} or {{ left }} is null and {{ right }} is null)"

  - <<: *defaults
    name: postgres
    rows_from_select: true
    functions_write: true
    concat_skips_nulls: true
    dialect: postgres
    default_strategy: delete+insert
    null_safe_merge: flag
    qualify: false
    config_keys: [unlogged]
    lexicon: {nested_comments: true}
    spellings:
      <<: *spellings
      same: "{{ left }}::text is not distinct from {{ right }}::text"
      ties: "{% if columns[1:] %}({{ columns | join(', ') }}){% else %}{{ columns[0] }}{% endif %}::text"
      row: "{{ table }}::text"
      pack: "{{ table }}"
      unpack: "({{ column }}).{{ field }}"

  - <<: *defaults
    name: duckdb
    aliases_in_select: true
    rows_from_select: true
    merge_refuses_two: false
    max_by_skips_nulls: true
    concat_skips_nulls: true
    aliases_in_where: true
    dialect: duckdb
    default_strategy: delete+insert
    drop_column: exclude
    lexicon: {nested_comments: true, method_calls: true}
    spellings:
      <<: *spellings
      row: "{{ table }}"

  - &trino
    <<: *defaults
    name: trino
    dialect: generic
    default_strategy: append
    qualify: false
    hours_from_date: false
    ties_in_select: true
    row_in_select: true
    row_is_hash: true
    config_keys: [on_table_exists, view_security]
    spellings: &trino_spellings
      <<: *spellings
      minus: "{{ value }} - interval '{{ amount }}' {{ unit }}"
      pasted: null
      floor: "date '1900-01-01'"
      ties: "checksum(row({{ columns | join(', ') }})) over (partition by {{ key }} rows current row)"
      row: "checksum((select {{ table }}.*)) over (partition by {{ key }} rows current row)"
      pack: "(select {{ table }}.*)"
      unpack: "{{ table }}.{{ column }}.{{ field }}"

  - <<: *trino
    name: athena
    has_delete_insert: false
    default_strategy: insert_overwrite
    prunes_on_constants: true
    config_keys: [s3_data_dir, s3_data_naming, lf_tags_config]
    spellings:
      <<: *trino_spellings
      # Athena's DDL is Hive's, which refuses the quotes in dbt's name for the table.
      add_column: null

  - <<: *defaults
    name: clickhouse
    aliases_in_select: true
    aliases_come_first: true
    rows_from_select: true
    max_by_skips_nulls: true
    names_keep_case: true
    aliases_in_where: true
    dialect: clickhouse
    default_strategy: delete+insert
    drop_column: except
    null_max_is_zero: true
    config_keys: [inserts_only, sharding_key]
    lexicon: {backslash_escapes: true, hash_comments: true, nested_comments: true}
    spellings:
      <<: *spellings
      minus: "{{ value }} - interval {{ amount }} {{ unit }}"
      pasted: null
      floor: "toDate(0)"
      same: "toString([{{ left }}]) = toString([{{ right }}])"
      ties: "toString({{ 'tuple' | keep }}({{ columns | join(', ') }}))"
      quoted: "`{{ name | keep }}`"
      row: "toString({{ 'tuple' | keep }}(*))"
      # An UPDATE is a mutation that runs later, after the model has read the column.
      add_column: null

  - &sqlserver
    <<: *defaults
    name: sqlserver
    concat_skips_nulls: true
    dialect: mssql
    null_safe_merge: flag
    qualify: false
    nested_with: false
    hours_from_date: false
    row_is_hash: true
    top_with_ties: true
    text_is_rounded: true
    inexact_text: [zone, letters]
    config_keys: [as_columnstore]
    lexicon: {bracketed_names: true, assigned_aliases: true, nested_comments: true}
    spellings:
      <<: *spellings
      minus: "dateadd({{ unit }}, -{{ amount }}, {{ value }})"
      trunc: "{% if unit == 'day' %}cast({{ value }} as date){% else %}datetrunc({{ unit }}, {{ value }}){% endif %}"
      pasted: null
      least: null
      latest: "{{ value }} desc"
      same: "({{ left }} = {{ right }} or {{ left }} is null and {{ right }} is null)"
      quoted: "[{{ name | keep }}]"
      row: "binary_checksum(*)"
      add_column: "add {{ column }} {{ type }}"

  - <<: *sqlserver
    name: fabric
    qualify: true
    inexact_text: [zone]
    config_keys: []
