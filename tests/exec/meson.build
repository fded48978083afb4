suites += {
  'host': files('test_host.c'),
  'plain-data': files('test_plain_data.c'),
  'session': files('test_session.c'),
  'stages': files('test_stages.c'),
}
