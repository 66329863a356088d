exposures:
  - name: sales_dashboard
    type: dashboard
    owner: {name: Analytics}
    depends_on: [ref('orders'), ref('stock_levels')]
