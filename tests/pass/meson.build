suites += {
  'random-graphs': files('test_random.c'),
  'passes': files('test_cases.c'),
  'rewrite': files('test_rewrite.c'),
}
