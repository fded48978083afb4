core_sources += files(
  'calibrate.c',
  'compare.c',
  'cost.c',
  'passes.c',
  'quantize.c',
)
