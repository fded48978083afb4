# `os_shared` goes into the helpers that the other libraries call too, and `os_own` into the core.
system = host_machine.system() == 'windows' ? 'windows' : 'posix'
os_shared = files('file.c', 'float_mode.c', 'foreign.c', 'input.c')
foreach name : ['c_locale.c', 'files.c', 'system.c']
  os_shared += files(system / name)
endforeach
os_own = files('cpu.c', 'fma.c', 'pool.c', system / 'threads.c')

if system == 'windows'
  os_deps = [cc.find_library('advapi32')]
  os_own += files('windows/maths.c')
else
  # Emscripten's threads need a page with special headers, so they are left to the user's -pthread.
  os_deps = host_machine.system() == 'emscripten' ? [] : [dependency('threads')]
  os_own += files('posix/cgroup.c')
endif
