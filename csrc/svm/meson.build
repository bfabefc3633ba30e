double_kernels += files('cache.c', 'decision.c', 'gradient.c', 'local.c', 'pairs.c', 'smo.c', 'solver.c')
