double_kernels += files(
  'dual.c',
  'line.c',
  'newton.c',
  'pass.c',
  'perceptron.c',
  'precondition.c',
)
float_kernels += files('rough.c')
