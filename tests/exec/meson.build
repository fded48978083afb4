suites += {
  'session': files('test_session.c'),
}
