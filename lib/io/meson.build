io_sources += files(
  'import.c',
)
subdir('data')
subdir('onnx')
subdir('pt2')
