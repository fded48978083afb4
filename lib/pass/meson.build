core_sources += files(
  'affine.c',
  'canonicalize.c',
  'cleanup.c',
  'fold.c',
  'manager.c',
  'pattern.c',
  'pipeline.c',
  'recognize.c',
  'rewrite.c',
  'rules.c',
)
