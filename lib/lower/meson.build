graph_sources += files(
  'blocks.c',
  'compile.c',
  'epilogue.c',
  'int8.c',
  'layers.c',
  'pointwise.c',
  'qdq_moves.c',
  'qdq_signs.c',
  'reductions.c',
)
core_sources += files(
  'layer_numbers.c',
  'qdq_weights.c',
  'reference.c',
  'saturate.c',
)
subdir('cpu')
subdir('integer')
subdir('backends')
