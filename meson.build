project(
  'fxq', 'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  # Results are defined to the bit, so the compiler may not fuse a multiply and an add.
  '-ffp-contract=off',
  '-fno-math-errno',
  cc.get_supported_arguments(
    '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
    '-Wno-missing-field-initializers', '-Wno-format-truncation',
  ),
  language: 'c',
)

public_include = include_directories('include')
libm = cc.find_library('m', required: false)

subdir('lib')
install_subdir('include/fxq', install_dir: get_option('includedir'))
if not get_option('core_only')
  install_data('schema/fxq-graph-1.rng')
  jansson = dependency('jansson', version: '>=2.13')
  subdir('tools')
  subdir('examples')
  check = dependency('check', required: get_option('tests'))
  if check.found()
    subdir('tests')
  endif
endif
