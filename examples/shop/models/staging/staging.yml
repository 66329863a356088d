models:
  - name: stg_orders
    columns:
      - name: order_id
        data_tests: [not_null]

  - name: stg_stock
    columns:
      - name: product_id
        data_tests: [not_null]
