suites += {
  'cli': files('test_cli.c'),
}
