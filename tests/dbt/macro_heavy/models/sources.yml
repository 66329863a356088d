sources:
  - name: raw
    tables: [{name: orders}, {name: refunds}]
