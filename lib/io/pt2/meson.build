io_sources += files(
  'archive.c',
  'nodes.c',
  'program.c',
  'sizes.c',
  'values.c',
  'weights.c',
)
io_deps += dependency('jansson', version: '>=2.13')
subdir('aten')
