io_sources += files(
  'array_file.c',
  'array_write.c',
  'config_read.c',
  'config_write.c',
  'data.c',
  'npy.c',
  'yaml_file.c',
)
io_deps += [dependency('libzip'), dependency('yaml-0.1')]
