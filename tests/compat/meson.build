suites += {'stored': files('test_stored.c')}
if get_option('b_sanitize') == 'none'
  test('abi', find_program('abi.py'), suite: 'abi', timeout: 600)
endif
