example_targets = files(
  '../../../examples/targets/16x8.yaml',
  '../../../examples/targets/integer-npu.yaml',
)
io_sources += files('read.c', 'values.c', 'words.c', 'write.c')
io_sources += custom_target(
  input: example_targets, output: 'example_targets.c', capture: true,
  command: [find_program('embed.sh'), '@INPUT@'],
)
