models:
  - name: orders
    config:
      meta:
        dbt_idem:
          lookback: 5 days
          order_by: [amount]
          ignore_rules: [empty-target]
          rereads_replace: true
          key_is_grain: true
          keys_not_null: true
          watermark_is_time: true
          window_holds_groups: true
          reread_is_harmless: true
