# It sees the public headers alone, as a backend outside the project would.
xnnpack_part = static_library(
  'fxq-xnnpack-part', files('layers.c', 'network.c', 'pointwise.c', 'pools.c', 'values.c'),
  dependencies: xnnpack_deps, kwargs: part + {'include_directories': public_include},
)
