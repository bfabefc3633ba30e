double_kernels += files(
  'boruvka.c',
  'centroids.c',
  'condense.c',
  'dendrogram.c',
  'diana.c',
  'frontier.c',
  'graph.c',
  'greedy.c',
  'prim.c',
  'table.c',
  'ward.c',
)
