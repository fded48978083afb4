io_sources += files(
  'conversion.c',
  'integer.c',
  'qlinear.c',
)
