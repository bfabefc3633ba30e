plain_sources += files('bootstrap.c')
double_kernels += files(
  'buckets.c',
  'c45.c',
  'c45_prune.c',
  'cart.c',
  'columns.c',
  'drawn.c',
  'flat.c',
  'forest.c',
  'grow.c',
  'mars.c',
  'medians.c',
  'rank_sort.c',
  'scan.c',
  'spine.c',
  'split.c',
)
