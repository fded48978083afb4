suites += {
  'quantize': files('test_quantize.c'),
  'traps': files('test_traps.c'),
}
