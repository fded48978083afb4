suites += {
  'cli': files('shell.c', 'test_cli.c'),
  'options': files('shell.c', 'test_options.c'),
}
