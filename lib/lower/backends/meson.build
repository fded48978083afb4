graph_sources += files(
  'builtin.c',
  'claims.c',
  'form.c',
  'kernels.c',
  'layer.c',
  'leftovers.c',
  'networks.c',
  'regions.c',
  'registry.c',
)
