suites += {
  'base': files('test_base.c'),
  'cgroup': files('test_cgroup.c'),
  'maths': files('test_maths.c'),
  'posix': files('test_posix.c'),
}
