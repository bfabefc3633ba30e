float_kernels += files(
  'approximate.c',
  'approximate_lists.c',
  'approximate_rounds.c',
  'approximate_sample.c',
  'bit_search.c',
  'filter.c',
)
double_kernels += files(
  'build.c',
  'inverted.c',
  'join.c',
  'join_cells.c',
  'join_graph.c',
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
