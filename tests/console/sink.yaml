application: warehouse
sources:
  stock:
    kind: table
    key: item
    columns: {item: bigint, units: int}
views:
  shelves:
    sql: SELECT item, units FROM stock
    sink: {connection: depot, table: public.shelves}
