io_sources += files(
  'array_file.c',
  'array_write.c',
  'data.c',
  'npy.c',
)
io_deps += dependency('libzip')
