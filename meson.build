project(
  'fxq', 'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2', 'default_library=both',
    'b_ndebug=if-release'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  # Results are defined to the bit, so the compiler may not fuse a multiply and an add.
  '-ffp-contract=off',
  '-fno-math-errno',
  # A program that links statically with --gc-sections then keeps only what it uses.
  '-ffunction-sections', '-fdata-sections',
  cc.get_supported_arguments(
    '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
    '-Wno-missing-field-initializers', '-Wno-format-truncation',
  ),
  language: 'c',
)
if host_machine.system() == 'windows'
  add_project_arguments(
    '-DFXQ_EXPORTS', '-D_WIN32_WINNT=0x0601',
    # The C99 printf() and the correctly rounded strtod() of MinGW, rather than Microsoft's.
    '-D__USE_MINGW_ANSI_STDIO=1',
    # GCC keeps the stack aligned to 16 bytes there, yet spills wider vectors by aligned moves.
    cc.get_id() == 'gcc' ? '-Wa,-muse-unaligned-vector-move' : [],
    language: 'c',
  )
  add_project_link_arguments(cc.get_supported_link_arguments('-static-libgcc'), language: 'c')
endif
# On 32-bit Arm, NEON flushes subnormals to zero, and Clang would use it for vectors of floats.
if host_machine.cpu_family() == 'arm' and cc.get_id() == 'clang'
  add_project_arguments('-Xclang', '-target-feature', '-Xclang', '-neon', language: 'c')
endif
# lib/meson.build makes symbols local, which it cannot do in the compiler's intermediate code.
if get_option('b_lto') or ' '.join(get_option('c_args')).contains('-flto')
  add_project_arguments('-fno-lto', language: 'c')
endif

public_include = include_directories('include')
libm = cc.find_library('m', required: false)

# Under any other prefix, what is installed finds its libraries by a relative path.
system_prefix = get_option('prefix') == '/usr'
own_folder = host_machine.system() == 'darwin' ? '@loader_path' : '$ORIGIN'

subdir('lib')
subdir('cmake')
install_subdir('include/fxq', install_dir: get_option('includedir'), install_tag: 'devel')
if get_option('core_only')
  if get_option('tests').enabled() and not meson.is_subproject()
    subdir('tests')
  endif
  subdir_done()
endif

install_data('schema/fxq-graph-1.rng', install_tag: 'doc')
install_data(example_targets, install_dir: get_option('datadir') / 'fxq/targets', install_tag: 'doc')
# What docs/your-device.md needs.
install_subdir('examples/bare-metal', install_dir: get_option('datadir') / 'fxq', install_tag: 'doc')
install_data(
  'examples/backend.py', 'examples/custom_backend.c', 'examples/custom_kernel.c',
  install_dir: get_option('datadir') / 'fxq/backends', install_tag: 'doc',
)
jansson = dependency('jansson', version: '>=2.13')
subdir('tools')
if get_option('python')
  subdir('python')
endif

if not meson.is_subproject() and not get_option('tests').disabled()
  subdir('examples')
  check = dependency('check', required: get_option('tests'))
  if check.found()
    subdir('tests')
  endif
endif
