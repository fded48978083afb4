suites += {
  'vectors': files('vectors.c', 'test_numbers.c', 'test_graphs.c'),
}
