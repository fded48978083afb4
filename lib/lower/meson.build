core_sources += files(
  'blocks.c',
  'compile.c',
  'epilogue.c',
  'int8.c',
  'layer_numbers.c',
  'layers.c',
  'pointwise.c',
  'qdq_moves.c',
  'qdq_signs.c',
  'qdq_weights.c',
  'reductions.c',
  'reference.c',
  'saturate.c',
)
subdir('cpu')
subdir('integer')
subdir('backends')
