double_kernels += files('cheng_church.c')
