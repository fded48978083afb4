suites += {
  'export': files('test_export.c'),
  'input-type': files('test_input_type.c'),
}
