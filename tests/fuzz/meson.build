fuzz_targets = files(
  'harness.c',
  'model_mutators.c',
  'models.c',
  'mutate.c',
  'targets.c',
)
suites += {
  'fuzz': fuzz_targets + files(
    '../onnx/sketch.c',
    'model_seeds.c',
    'seeds.c',
    'test_fuzz.c',
  ),
  'limits': files('../onnx/sketch.c', 'test_limits.c'),
}

if is_fuzzing
  executable(
    'fuzzer', 'fuzzer.c', fuzz_targets, onnx_parser[1], link_args: '-fsanitize=fuzzer',
    link_with: [io_part, dump_part, core_parts], kwargs: test_settings,
  )
endif
