io_sources += files(
  'layer.c',
  'math.c',
  'shape.c',
  'tables.c',
)
