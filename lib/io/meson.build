io_sources += files(
  'blocks.c',
  'build.c',
  'compose.c',
  'draws.c',
  'einsum.c',
  'import.c',
  'packed.c',
)
subdir('data')
subdir('onnx')
subdir('pt2')
subdir('target')
