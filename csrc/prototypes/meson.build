double_kernels += files('bregman.c', 'means.c', 'medians.c', 'ranking.c')
