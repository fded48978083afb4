suites += {
  'allocation': files('jobs.c', 'test_allocation.c'),
  'host-state': files('jobs.c', 'test_host_state.c'),
  'progress': files('jobs.c', 'test_progress.c'),
}

# It links the core alone, so that the build for ThreadSanitizer stays short.
threads_test = executable(
  'test-threads', 'test_threads.c', link_with: [support, core_parts], kwargs: test_settings,
)
test('threads', threads_test, suite: 'threads', timeout: 600)
