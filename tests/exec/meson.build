suites += {
  'host': files('test_host.c'),
  'session': files('test_session.c'),
  'stages': files('test_stages.c'),
}
