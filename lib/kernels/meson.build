core_sources += files(
  'elements/plan.c',
  'integer/layers.c',
  'integer/pack.c',
  'products/choose.c',
  'products/panels.c',
)
hot_sources += files(
  'attention/share.c',
  'blocks/share.c',
  'elements/run.c',
  'products/channels.c',
  'copy_plan.c',
  'indexed.c',
  'integer/tasks.c',
  'lines/norms.c',
  'lines/order.c',
  'lines/reduce.c',
  'products/computed.c',
  'products/direct.c',
  'products/matrices.c',
  'products/patches.c',
  'products/scans.c',
  'products/tasks.c',
  'ranges.c',
)

# Compiled for each instruction set, and for each faster way to multiply codes.
product_sources = files(
  'products/list.c',
  'tiles/gemm.c',
  'tiles/tiles.c',
  'tiles/winograd.c',
)

# Compiled for each way to multiply four codes at a time.
block_codes = files('blocks/codes.c')

# Compiled for each instruction set, and for VNNI.
attention_codes = files('attention/codes.c')

# Compiled for each instruction set, and for each faster way that cannot saturate.
depthwise_sources = files('tiles/depthwise.c')

# The same, but for the portable set.
square_sources = files('tiles/squares.c')

# Compiled for each instruction set.
other_sources = files(
  'attention/few.c',
  'attention/floats.c',
  'attention/masks.c',
  'attention/panel.c',
  'blocks/floats.c',
  'chains.c',
  'codes.c',
  'elements/list.c',
  'copies.c',
  'floats.c',
  'integer/dots.c',
  'lines/list.c',
  'lines/maps.c',
  'lines/pools.c',
  'tiles/finish.c',
  'windows.c',
)
