generic_kernels += files('tally.c')
double_kernels += files('alternate.c', 'pam.c', 'standings.c')
