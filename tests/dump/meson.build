suites += {
  'dump': files('test_dump.c'),
}
