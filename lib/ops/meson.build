core_sources += files(
  'all.c',
  'conv.c',
  'elementwise.c',
  'index.c',
  'infer.c',
  'lowered.c',
  'matmul.c',
  'movement.c',
  'normalize.c',
  'qparams.c',
  'qparams_of.c',
  'quantize.c',
  'reduce.c',
  'window.c',
)
subdir('runtime')
