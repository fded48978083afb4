io_sources += files(
  'build.c',
  'model.c',
  'node.c',
  'tensor.c',
)
io_deps += dependency('libprotobuf-c')
subdir('ops')
subdir('quantized')
