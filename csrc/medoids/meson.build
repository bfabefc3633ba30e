generic_kernels += files('tally.c')
double_kernels += files('alternate.c', 'columns.c', 'pam.c', 'standings.c')
