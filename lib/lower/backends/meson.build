core_sources += files(
  'builtin.c',
  'claims.c',
  'kernels.c',
  'layer.c',
  'networks.c',
  'regions.c',
  'registry.c',
)
