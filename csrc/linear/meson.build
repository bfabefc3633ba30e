double_kernels += files(
  'dual.c',
  'lasso.c',
  'lasso_step.c',
  'line.c',
  'newton.c',
  'pass.c',
  'perceptron.c',
  'precondition.c',
)
float_kernels += files('rough.c')
