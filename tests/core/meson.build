# The suites that need only the core, in one program, since linking is slow for some platforms.
kernel_suites = [
  'attention', 'backends', 'digests', 'elementwise', 'float-layers', 'lines', 'moves',
]
other_suites = [
  'accuracy', 'address-space', 'base', 'blocks', 'decoders', 'dim', 'edit', 'embedder', 'files',
  'forms', 'fourier', 'free-sizes', 'graph', 'host', 'integer-ops', 'integers', 'language-models',
  'long-sums', 'loops', 'maths', 'memory', 'nan', 'operands', 'outside', 'own-kernels', 'passes',
  'plain-data', 'posix', 'quantize', 'regions', 'repair', 'rewrite', 'session', 'settings', 'shortcuts',
  'stages', 'state', 'statistics', 'threads', 'vectors', 'verdict',
]
suites += {'threads': files('../faults/test_threads.c')}

# Such a build is there for its kernels; the rest of the code is as on the build machine.
tests_every_set = meson.get_external_property('tests_every_set', false)
has_processes = host_machine.system() not in ['windows', 'emscripten']
skipped = has_processes ? {} : {
  'plain-data': 'this platform has no dladdr()', 'posix': 'this platform has no fork() or signals',
}

has_threads = not is_wasm or cc.get_define('__EMSCRIPTEN_PTHREADS__') != ''
skipped += has_threads ? {} : {'threads': 'this build has no threads'}

is_windows = host_machine.system() == 'windows'
if is_windows
  # Check's header takes formats to be Microsoft's, though it prints with MinGW's functions.
  test_args += '-Wno-format'
  other_suites += 'windows'
  suites += {'windows': files('../base/test_windows.c')}
endif
test_threads = is_windows ? cc.find_library('winpthread', static: true) : os_deps
if get_option('test_sources') != ''
  subdir('libraries')
else
  test_libraries = [dependency('check'), dependency('jansson')]
endif
core_settings = {
  'include_directories': test_include,
  'dependencies': [test_libraries, core_deps, test_threads],
  'override_options': ['optimization=1'],
}
test_args += '-DFXQ_QUIET_ASSERTIONS'
test_args += meson.get_external_property('test_args', [])
link_args = meson.get_external_property('test_link_args', [])

names = []
archives = []
listed = ''
foreach name : kernel_suites + (tests_every_set ? [] : other_suites)
  if name in skipped
    test(name, find_program('sh'), suite: name,
         args: ['-c', 'echo "skipped: @0@"; exit 77'.format(skipped[name])])
    continue
  endif
  adder = 'add_@0@_suite'.format(name.underscorify())
  names += name
  listed += 'SUITE("@0@", @1@) '.format(name, adder)
  archives += static_library(
    'suite-' + name, suites[name], c_args: test_args + ['-Dadd_tests=' + adder],
    kwargs: core_settings,
  )
endforeach

# The suite `vectors` checks summaries, which need nothing else of libfxq-dump.
program = executable(
  'test-core', 'suites.c', '../../lib/dump/summary.c', support_sources,
  c_args: test_args + ['-DSUITES=' + listed], link_with: [archives, core_parts],
  link_args: link_args, kwargs: core_settings,
)
foreach name : names
  test(name, program, args: name, suite: name, timeout: 1200, priority: name in kernel_suites ? 1 : 0)
endforeach

# A program on the public headers, against the library as it is installed.
if has_threads
  server = executable(
    'server', '../../examples/server.c', dependencies: [fxq_dep, test_threads], link_args: link_args,
  )
  test('server', server, suite: 'server', timeout: 1200)
endif

if is_windows
  objdump = run_command(cc.cmd_array(), '-print-prog-name=objdump', check: true).stdout().strip()
  test('dll', find_program('dll.sh'), suite: 'dll', args: [objdump, libfxq, meson.project_source_root()])
endif

if is_wasm
  test('names', find_program('names.sh'), suite: 'names', args: libfxq)
endif

if tests_every_set
  test('every-set', executable('every-set', 'every_set.c', dependencies: fxq_dep), suite: 'every-set')
endif

# MinGW's C library has no timespec_get().
if not is_windows
  executable('time-sets', '../../tools/bench/sets.c', dependencies: fxq_dep, link_args: link_args)
endif
