tokens:
  storefront:
    token: limited
    read: [net_sales, sales_by_store]
    append: [refunds]
