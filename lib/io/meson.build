io_sources += files(
  'build.c',
  'import.c',
)
subdir('data')
subdir('onnx')
subdir('pt2')
