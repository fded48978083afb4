core_sources += files(
  'common.c',
  'layers.c',
  'lines.c',
  'maps.c',
  'pairs.c',
)
