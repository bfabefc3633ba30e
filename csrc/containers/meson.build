plain_sources += files('equal_rows.c', 'sort.c', 'sparse_order.c')
