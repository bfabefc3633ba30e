generic_kernels += files('products.c')
double_kernels += files('cholesky.c', 'multiply.c')
