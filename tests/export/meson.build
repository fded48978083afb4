suites += {
  'export': files('test_export.c'),
}
