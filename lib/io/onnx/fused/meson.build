io_sources += files(
  'blocked.c',
  'encoder.c',
  'filters.c',
  'layers.c',
)
