project(
  'coterie',
  'c',
  version: '0.3.0',
  meson_version: '>=1.4',
  default_options: ['c_std=gnu11', 'optimization=3', 'warning_level=2', 'b_ndebug=if-release'],
)

subdir('csrc')

if get_option('checks')
  subdir('tests/api')
endif

if get_option('extension')
  add_languages('cython', native: false)
  python = import('python').find_installation(pure: false)
  subdir('src/coterie/_native')
  install_subdir(
    'src/coterie',
    install_dir: python.get_install_dir(),
    exclude_directories: ['_native'],
  )
endif
