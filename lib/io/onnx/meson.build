io_sources += files(
<<<<<<< ours
  'build.c',
  'message.c',
=======
>>>>>>> theirs
  'model.c',
  'node.c',
  'quantized/tables.c',
  'tensor.c',
)
io_deps += dependency('libprotobuf-c')
subdir('ops')
subdir('quantized')
