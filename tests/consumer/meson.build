# A project that uses fxq, installed or as a subproject. The sources are put beside this file.
project('consumer', 'c', 'cpp', default_options: ['c_std=c99', 'cpp_std=c++11'])

fxq = dependency('fxq')
executable('server', 'server.c', dependencies: [fxq, dependency('threads')])
if fxq.type_name() == 'pkgconfig'
  executable('static-server', 'server.c', dependencies: dependency('fxq', static: true))
endif

others = [dependency('fxq-io', required: false), dependency('fxq-dump', required: false)]
if others[0].found()
  executable('draw', 'draw.cpp', dependencies: others)
endif
