double_kernels += files('dual.c', 'pass.c', 'perceptron.c')
