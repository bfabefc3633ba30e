float_kernels += files('growth.c', 'points.c', 'search.c', 'seeding.c')
double_kernels += files('totals.c')
