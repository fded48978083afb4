io_sources += files(
  'file.c',
  'layer.c',
  'model.c',
  'plain.c',
  'quantized.c',
  'shape.c',
  'signal.c',
  'sizes.c',
  'spell.c',
  'values.c',
)
