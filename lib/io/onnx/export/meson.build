io_sources += files(
  'branch.c',
  'file.c',
  'layer.c',
  'model.c',
  'plain.c',
  'quantized.c',
  'runtime.c',
  'shape.c',
  'signal.c',
  'sizes.c',
  'spell.c',
  'values.c',
)
