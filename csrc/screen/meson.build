float_kernels += files('band.c', 'cells.c', 'plan.c', 'rows.c')
plain_sources += files('testing.c')
