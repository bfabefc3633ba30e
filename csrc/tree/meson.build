double_kernels += files(
  'c45.c',
  'c45_prune.c',
  'cart.c',
  'columns.c',
  'flat.c',
  'mars.c',
  'medians.c',
  'scan.c',
  'split.c',
)
