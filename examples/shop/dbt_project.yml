name: shop
profile: shop
config-version: 2

flags:
  send_anonymous_usage_stats: false

models:
  shop:
    staging:
      +materialized: view

seeds:
  shop:
    +column_types:
      updated_at: timestamp
      viewed_at: timestamp
      counted_at: timestamp
