warehouse: [duckdb]
rules: [missing-dedup, missing-lookback, nullable-key, empty-target, append-rereads, ignored-key, partial-aggregate,
  partial-partition, narrow-predicate, volatile-key, clock-watermark, uncalled-is-incremental]
select: "*"
exclude: [legacy]
lookback: 2 days
order_by: [updated_at]
ignore_rules: volatile-key, clock-watermark
rereads_replace: true
key_is_grain: true
keys_not_null: true
watermark_is_time: true
window_holds_groups: true
reread_is_harmless: true
