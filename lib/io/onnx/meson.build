io_sources += files(
  'message.c',
  'model.c',
  'node.c',
  'quantized/tables.c',
  'tensor.c',
)
io_deps += dependency('libprotobuf-c')
subdir('ops')
subdir('quantized')
