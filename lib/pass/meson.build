core_sources += files(
  'affine.c',
  'attention.c',
  'canonicalize.c',
  'cleanup.c',
  'fold.c',
  'manager.c',
  'moves.c',
  'pattern.c',
  'pipeline.c',
  'recognize.c',
  'rewrite.c',
  'rules.c',
)
