float_kernels += files('bundle_bounds.c', 'bundles.c', 'distinct.c', 'elkan.c', 'filter.c', 'hamerly.c', 'lloyd.c', 'plan.c', 'screened.c', 'search.c')
double_kernels += files('errors.c', 'few_rows.c', 'plusplus.c', 'plusplus_bounded.c', 'refill.c', 'sparse_search.c', 'sums.c')
generic_kernels += files('plusplus_tile.c')
