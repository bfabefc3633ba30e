float_kernels += files('filter.c')
double_kernels += files(
  'approximate.c',
  'approximate_lists.c',
  'approximate_rounds.c',
  'build.c',
  'inverted.c',
  'join.c',
  'knn.c',
  'knn_pairs.c',
  'packets.c',
  'plan.c',
  'radius.c',
  'screened.c',
  'search.c',
  'split.c',
  'tree_search.c',
)
