double_kernels += files('decision.c', 'gradient.c', 'local.c', 'pairs.c', 'smo.c')
