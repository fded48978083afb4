suites += {
  'vectors': files(
    'vectors.c', 'test_calibrators.c', 'test_graphs.c', 'test_numbers.c', 'test_rules.c',
  ),
}
