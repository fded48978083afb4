suites += {
  'session': files('test_session.c'),
  'stages': files('test_stages.c'),
}
