suites += {
  'arrays': files('test_arrays.c'),
}
