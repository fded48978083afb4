io_sources += files(
  'emit.c',
  'interface.c',
  'literals.c',
  'refusals.c',
  'select.c',
  'source.c',
  'trace.c',
  'uses.c',
  '../kernels/products/uses.c',
)

io_sources += custom_target(
  output: 'carried.c', depfile: 'carried.d',
  depend_files: files('carry/linker.py', 'carry/preprocessor.py', 'carry/syntax.py'),
  command: [
    find_program('python3'), '-B', files('carry/carry.py'), '@OUTPUT@', '@DEPFILE@',
    meson.project_source_root(), carried_builds,
  ],
)
# Nothing links this. It is built for the compiler's warnings.
static_library('fxq-emit-runtime', 'runtime.c', kwargs: part)
