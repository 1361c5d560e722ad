sources:
  - name: raw
    tables: [{ name: taxis_spark }]
models:
  - name: vendors
    columns: [{ name: vendor_name, data_tests: [unique] }]
