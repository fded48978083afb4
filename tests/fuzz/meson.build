fuzz_targets = files(
  'harness.c',
  'model_mutators.c',
  'models.c',
  'mutate.c',
  'samples.c',
  'settings.c',
  'statistics.c',
  'targets.c',
)
suites += {
  'fuzz': fuzz_targets + files(
    '../io/image_files.c',
    '../onnx/sketch.c',
    '../ops/operator_cases.c',
    'data_seeds.c',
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
