suites += {
  'attention': files('test_attention.c'),
  'backends': files('test_backends.c'),
  'bench': files('../cli/shell.c', 'test_bench.c'),
  'float-layers': files('test_float_layers.c'),
  'elementwise': files('test_elementwise.c'),
  'long-sums': files('test_long_sums.c'),
  'memory': files('test_memory.c'),
  'moves': files('test_moves.c'),
  'nan': files('test_nan.c'),
  'outside': files('mock_backend.c', 'test_outside.c'),
  'own-kernels': files('test_own_kernels.c'),
  'regions': files('mock_backend.c', 'test_regions.c'),
}
