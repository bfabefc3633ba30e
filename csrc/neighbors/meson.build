float_kernels += files('filter.c')
double_kernels += files('build.c', 'knn.c', 'packets.c', 'radius.c', 'search.c', 'tree_search.c')
