double_kernels += files('block.c', 'gaussian.c', 'gram.c', 'subsequence.c')
