# threadpoolctl finds the pool by this file name.
python.extension_module(
  '_coterie_native',
  '_coterie_native.pyx',
  c_args: csrc_args,
  cython_args: ['-I', meson.project_source_root() / 'src'],
  include_directories: csrc_include,
  link_whole: csrc_libraries,
  dependencies: csrc_dependencies,
  install: true,
  subdir: 'coterie/_native',
)

python.install_sources('__init__.py', '_coterie_native.pyi', subdir: 'coterie/_native')
