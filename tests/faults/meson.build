jobs = files(
  'file_jobs.c', 'job_models.c', 'jobs.c', 'lent_jobs.c', 'quantize_jobs.c', 'run_jobs.c',
  '../io/image_files.c',
)
suites += {
  'allocation': jobs + files('test_allocation.c'),
  'host-state': jobs + files('test_host_state.c'),
  'progress': jobs + files('test_progress.c'),
}

# It links the core alone, so that the build for ThreadSanitizer stays short.
threads_test = executable(
  'test-threads', 'test_threads.c', link_with: [support, core_parts], kwargs: test_settings,
)
test('threads', threads_test, suite: 'threads', timeout: 600)
