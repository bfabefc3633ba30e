double_kernels += files('block.c', 'expanded.c', 'gaussian.c', 'gram.c', 'subsequence.c')
