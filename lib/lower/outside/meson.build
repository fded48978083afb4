core_sources += files(
  'claims.c',
  'layer.c',
  'networks.c',
  'regions.c',
  'registry.c',
)
