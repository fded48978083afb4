suites += {
  'random-graphs': files('test_random.c'),
  'free-sizes': files('test_free_sizes.c'),
  'passes': files('test_cases.c'),
  'rewrite': files('test_rewrite.c'),
}
