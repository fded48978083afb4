io_sources += files(
  'attention.c',
  'index.c',
  'layer.c',
  'math.c',
  'recurrent.c',
  'reduce.c',
  'resize.c',
  'shape.c',
  'signal.c',
  'tables.c',
  'window.c',
)
