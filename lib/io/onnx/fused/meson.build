io_sources += files(
  'encoder.c',
  'layers.c',
)
