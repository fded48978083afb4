io_sources += files(
  'body.c',
  'cases.c',
  'control.c',
  'external.c',
  'loop.c',
  'message.c',
  'metadata.c',
  'model.c',
  'node.c',
  'operators.c',
  'origin.c',
  'outline.c',
  'quantized/tables.c',
  'selection.c',
  'sequence.c',
  'sizes.c',
  'squeeze.c',
  'tensor.c',
  'unroll.c',
)
io_deps += dependency('libprotobuf-c')
subdir('fused')
subdir('ops')
subdir('quantized')
subdir('export')
