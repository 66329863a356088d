models:
  - name: stock_levels
    description: The latest count of each variant of a product.
    config:
      meta:
        # Neither the SQL nor a name shows that the key names one row. A uniqueness test on it would do as well.
        dbt_idem: {key_is_grain: true}
    columns:
      - name: counted_at
        data_type: timestamp
