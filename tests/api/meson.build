executable(
  'checks',
  'checks.c',
  'main.c',
  c_args: csrc_args,
  include_directories: csrc_include,
  link_whole: csrc_libraries,
  dependencies: csrc_dependencies,
)
