plain_sources += files('checks.c', 'hierarchy.c', 'kmeans.c', 'mixture.c', 'neighbors.c', 'pairs.c', 'svm.c', 'table.c', 'tree.c')
