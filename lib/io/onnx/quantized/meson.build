io_sources += files(
  'blocks.c',
  'conversion.c',
  'integer.c',
  'qlinear.c',
  'stored.c',
)
