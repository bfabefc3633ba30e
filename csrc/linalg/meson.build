generic_kernels += files('products.c')
float_kernels += files('scatter.c')
double_kernels += files('axes.c', 'cholesky.c', 'inner_products.c', 'multiply.c', 'symmetry.c')
