generic_kernels += files('dense_sums.c', 'magnitude.c', 'matrix.c')
float_kernels += files('block_bits.c', 'block_float.c')
double_kernels += files('argmin.c', 'block_double.c', 'exact_pairs.c', 'sparse_sums.c', 'unit_rows.c')
