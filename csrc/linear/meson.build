double_kernels += files(
  'dual.c',
  'lasso.c',
  'lasso_step.c',
  'lasso_thin.c',
  'line.c',
  'newton.c',
  'pass.c',
  'pass_by_features.c',
  'pass_factors.c',
  'perceptron.c',
  'precondition.c',
  'vectors.c',
)
float_kernels += files('rough.c')
