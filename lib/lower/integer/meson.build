graph_sources += files(
  'ends.c',
  'formulas.c',
  'grids.c',
  'kernels.c',
  'layers.c',
  'lines.c',
  'moves.c',
  'operands.c',
  'pairs.c',
  'pass.c',
  'report.c',
)
