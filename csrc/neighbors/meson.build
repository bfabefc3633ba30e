float_kernels += files('filter.c')
double_kernels += files(
  'build.c',
  'inverted.c',
  'knn.c',
  'knn_pairs.c',
  'packets.c',
  'radius.c',
  'screened.c',
  'search.c',
  'tree_search.c',
)
