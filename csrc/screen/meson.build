float_kernels += files('band.c', 'bodies.c', 'cells.c', 'guesses.c', 'plan.c', 'rows.c')
