# Check and jansson from their sources, for a platform that has no package of them.
root = get_option('test_sources')
quiet = {'override_options': ['werror=false', 'warning_level=0', 'optimization=1']}

check_args = ['-w', '-DENABLE_SUBUNIT=0']
check_has = [
  'DECL_ALARM', 'DECL_LOCALTIME_R', 'DECL_STRDUP', 'DECL_STRSIGNAL', 'GETPID', 'GETTIMEOFDAY',
  'MALLOC', 'MKSTEMP', 'PTHREAD', 'REALLOC', 'STDINT_H', 'SYS_TIME_H', 'UNISTD_H',
]
check_sources = [root / 'check/lib/getline.c']
if has_processes
  check_has += ['FORK', 'LIBRT', 'SIGACTION', 'SYS_WAIT_H']
elif host_machine.system() == 'windows'
  check_args += ['-Dtimer_t=int', '-D_POSIX_THREAD_SAFE_FUNCTIONS']
endif
foreach name : check_has
  check_args += '-DHAVE_@0@=1'.format(name)
endforeach
foreach name : ['', '_error', '_list', '_log', '_msg', '_pack', '_print', '_run', '_str']
  check_sources += root / 'check/src/check@0@.c'.format(name)
endforeach

jansson_sources = []
foreach name : [
  'dump', 'error', 'hashtable', 'hashtable_seed', 'load', 'memory', 'pack_unpack', 'strbuffer',
  'strconv', 'utf', 'value',
]
  jansson_sources += root / 'jansson/src' / name + '.c'
endforeach
configure_file(
  input: root / 'jansson/src/jansson_config.h.in', output: 'jansson_config.h',
  configuration: {
    'json_inline': 'inline', 'json_have_long_long': 1, 'json_have_localeconv': 1,
    'json_have_atomic_builtins': 1, 'json_have_sync_builtins': 1, 'var': '',
  },
)
foreach name : ['config.h', 'jansson_private_config.h']
  configure_file(output: name, configuration: {})
endforeach

# As flags, since Meson takes no folder of headers by a full path that lies inside the project.
headers = ['-isystem', root / 'check/src', '-isystem', root / 'jansson/src']
here = include_directories('.')
test_libraries = declare_dependency(
  compile_args: headers, include_directories: here,
  link_with: static_library(
    'test-libraries', check_sources, jansson_sources, c_args: headers + check_args,
    dependencies: test_threads, kwargs: quiet,
  ),
)
