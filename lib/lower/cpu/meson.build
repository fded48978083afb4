core_sources += files(
  'attention.c',
  'layer.c',
  'layout.c',
  'matmul.c',
  'moves.c',
  'norms.c',
  'passes.c',
  'pointwise.c',
  'pools.c',
  'recurrent.c',
  'transposed.c',
  'volumes.c',
)
