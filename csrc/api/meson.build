plain_sources += files('checks.c', 'kmeans.c', 'mixture.c', 'pairs.c', 'svm.c', 'table.c', 'tree.c')
