io_sources += files(
  'archive.c',
  'checks.c',
  'guards.c',
  'nodes.c',
  'pickle.c',
  'program.c',
  'sizes.c',
  'squeezed.c',
  'subclass.c',
  'terms.c',
  'values.c',
  'weights.c',
)
io_deps += dependency('jansson', version: '>=2.13')
subdir('aten')
