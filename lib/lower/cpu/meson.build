core_sources += files(
  'layer_pack.c',
  'layer_run.c',
  'layer_sums.c',
  'layer_winograd.c',
  'layout.c',
  'matmul.c',
  'moves.c',
  'passes.c',
  'pointwise.c',
  'pools.c',
  'ranges.c',
  'transposed.c',
)
