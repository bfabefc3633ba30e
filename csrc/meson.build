compiler = meson.get_compiler('c')
is_windows = host_machine.system() == 'windows'
# GCC on Windows does not align the stack for AVX vectors.
if compiler.get_id() not in (is_windows ? ['clang'] : ['gcc', 'clang'])
  error(
    'coterie\'s kernels use GNU C vector types, which @0@ cannot build here. '.format(compiler.get_id())
    + 'Install Clang (on Windows: winget install LLVM.LLVM), and build with CC=clang.',
  )
endif

csrc_include = include_directories('.', '../src/coterie/include')
csrc_dependencies = []
if not is_windows
  csrc_dependencies += [dependency('threads'), compiler.find_library('m', required: false)]
endif

# Each family adds its files to these lists. Kernels are built once for each instruction set, with
# `real` as float, as double, or as each in turn; plain files are built once.
plain_sources = []
float_kernels = []
double_kernels = []
generic_kernels = []

subdir('runtime')
subdir('containers')
subdir('simd')
subdir('linalg')
subdir('distances')
subdir('screen')
subdir('cells')
subdir('neighbors')
subdir('density')
subdir('duplicates')
subdir('graph')
subdir('manifold')
subdir('kmeans')
subdir('prototypes')
subdir('mixture')
subdir('batch')
subdir('medoids')
subdir('validity')
subdir('biclusters')
subdir('metric_learning')
subdir('linear')
subdir('kernels')
subdir('svm')
subdir('hierarchy')
subdir('tree')
subdir('api')

isa_args = {'baseline': ['-DVEC_BYTES=16']}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c', '-mbmi', '-mbmi2', '-mpopcnt']
  avx512 = ['-mavx512f', '-mavx512vl', '-mavx512dq', '-mavx512bw', '-mprefer-vector-width=512']
  isa_args += {'avx2': ['-DVEC_BYTES=32', avx2], 'avx512': ['-DVEC_BYTES=64', avx2, avx512]}
elif host_machine.cpu_family() == 'aarch64'
  # Every Mac on Arm has the dot products, so its compilers use them by default.
  dotprod = host_machine.system() == 'darwin' ? [] : ['-march=armv8.2-a+dotprod']
  isa_args += {'dotprod': ['-DVEC_BYTES=16', dotprod]}
endif
if get_option('isa') != 'all'
  isa_args = {get_option('isa'): isa_args[get_option('isa')]}
endif

# Contraction is off so that ties fall alike everywhere; kernels ask for fused operations by name.
csrc_args = ['-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math']
csrc_args += ['-Wno-missing-field-initializers']
if host_machine.cpu_family() == 'aarch64' and compiler.get_id() == 'gcc'
  # This early pass, which is off on x86, moves loads ahead until the tiles spill.
  csrc_args += ['-fno-schedule-insns']
endif
# A flag that a compiler only warned about would change answers in silence.
csrc_args = compiler.get_supported_arguments(csrc_args, checked: 'require')
foreach isa, args : isa_args
  if not compiler.has_multi_arguments(args)
    error(f'The compiler cannot build for @isa@. Use a newer one, or pass -Disa=baseline.')
  endif
endforeach
if is_windows
  csrc_args += ['-D_USE_MATH_DEFINES']
endif
foreach isa : ['baseline', 'dotprod', 'avx2', 'avx512']
  csrc_args += '-DBUILD_FOR_@0@=@1@'.format(
    isa.to_upper(),
    isa in isa_args ? isa : isa_args.keys()[0],
  )
endforeach

csrc_libraries = [
  static_library(
    'plain',
    plain_sources,
    c_args: csrc_args,
    include_directories: csrc_include,
    dependencies: csrc_dependencies,
    gnu_symbol_visibility: 'hidden',
  ),
]
foreach isa, args : isa_args
  foreach bits, kernels : {'32': float_kernels, '64': double_kernels}
    csrc_libraries += static_library(
      f'@isa@_@bits@',
      kernels + generic_kernels,
      c_args: [csrc_args, args, f'-DKERNEL_ISA=@isa@', f'-DKERNEL_BITS=@bits@'],
      dependencies: csrc_dependencies,
      gnu_symbol_visibility: 'hidden',
    )
  endforeach
endforeach
