core_sources += files(
  'calibrate.c',
  'compare.c',
  'cost.c',
  'floor.c',
  'passes.c',
  'quantize.c',
  'watch.c',
)
