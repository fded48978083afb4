private_include = [public_include, include_directories('.')]
subdir('base/os')
core_deps = [libm] + os_deps
# Emscripten has no shared libraries to speak of.
is_wasm = host_machine.system() == 'emscripten'
part = {'include_directories': private_include, 'gnu_symbol_visibility': 'hidden', 'pic': not is_wasm}

# Internal names have no prefix, and visibility alone hides nothing in a static library. So where
# objcopy can, it *seals* each library: the parts are joined into one object, in which the hidden
# symbols are then made local. Elsewhere only shared libraries are built.
binutils = {}
is_elf = cc.get_define('__ELF__') != ''
can_seal = is_elf
foreach tool : is_elf ? ['nm', 'objcopy'] : []
  binutils += {tool: find_program(
    run_command(cc.cmd_array(), '-print-prog-name=' + tool, check: false).stdout().strip(),
    tool, 'llvm-' + tool, required: false,
  )}
  can_seal = can_seal and binutils[tool].found()
endforeach

is_fastest = get_option('optimization') == '3'
# Whoever names the instruction sets wants a small program.
wants_small = get_option('small')
is_small = wants_small.auto() ? get_option('instruction_sets') != [] : wants_small.enabled()
unpadded_args = cc.get_supported_arguments(
  is_small ? ['-malign-data=abi', '-falign-functions=1', '-falign-jumps=1'] : [],
)
size_args = is_small ? cc.first_supported_argument('-Oz', '-Os') : ['-Os']
size_args = is_fastest ? size_args : []
small_args = cc.get_supported_arguments(not is_small ? [] : [
  '-fno-asynchronous-unwind-tables', '-fno-unwind-tables',
  # Many ops have the same table of parameters.
  '-fmerge-all-constants',
  '-freorder-blocks-algorithm=simple', unpadded_args,
])

# Helpers that libfxq-io and libfxq-dump call too. A sealed libfxq holds the only copy, and exports it
# to them under private names; protected visibility keeps its own calls direct. Otherwise each
# library has a hidden copy.
base = static_library('fxq-base', os_shared, files(
  'base/arena.c', 'base/checksum.c', 'base/context.c', 'base/map.c', 'base/progress.c',
  'base/text/suggest.c', 'base/tensor.c', 'base/text/text.c', 'base/walk.c',
), c_args: is_small ? size_args + small_args : [], dependencies: core_deps,
kwargs: part + (can_seal ? {'gnu_symbol_visibility': 'protected'} : {}))

core_sources = []
foreach folder : ['ir', 'pass', 'flow']
  subdir(folder)
endforeach
# These walk graphs rather than tensors, so a release build optimizes them for size.
graph_sources = core_sources
core_sources = files(
  'base/api.c', 'base/text/pattern.c',
  'base/integer/lines.c', 'base/integer/matmul.c', 'base/integer/pointwise.c', 'base/integer/pools.c',
  'lower/ahead.c',
) + os_own
# A run on `cpu` can spend its time in these. A small build optimizes the other ones for size too.
hot_sources = files('base/maths/doubles.c', 'base/maths/maths.c')
foreach folder : ['ops', 'quant', 'kernels', 'exec', 'lower']
  subdir(folder)
endforeach

# Outside the kernels, -O3 adds a fifth to the size, and only its vector loops gain anything.
core_args = is_fastest ? ['-O2', '-ftree-vectorize'] : []
graph_sources += is_small ? core_sources : []
core_sources = is_small ? hot_sources : core_sources + hot_sources
version_args = ['-DFXQ_VERSION="@0@"'.format(meson.project_version())]
core_archives = [
  static_library(
    'fxq-core', core_sources, c_args: core_args + small_args + version_args,
    dependencies: core_deps, kwargs: part,
  ),
  static_library(
    'fxq-graph', graph_sources, c_args: size_args + small_args + version_args,
    dependencies: core_deps, kwargs: part,
  ),
]
subdir('kernels/simd')
core_parts = [base, core_archives, kernel_archives]

# A row for each installed library. `links` names those of `deps` that pkg-config does not know.
libraries = {
  'fxq': {
    'description': 'Graph rewriting and int8 quantization',
    'parts': core_parts, 'deps': core_deps, 'links': ['m', '-pthread'],
  },
}

if not get_option('core_only')
  onnx_parser = custom_target(
    input: 'io/onnx/onnx.proto',
    output: ['onnx.pb-c.c', 'onnx.pb-c.h'],
    command: [
      find_program('protoc-c', 'protoc'), '--c_out=@OUTDIR@', '-I@CURRENT_SOURCE_DIR@/io/onnx',
      '@INPUT@',
    ],
  )
  io_sources = []
  io_deps = [libm]
  subdir('io')
  subdir('emit')
  io_part = static_library(
    'fxq-io-part', onnx_parser, io_sources, dependencies: io_deps, kwargs: part,
  )

  dump_deps = [
    libm,
    dependency('libxml-2.0', include_type: 'system'),
    dependency('libgvc', include_type: 'system'),
    dependency('libcgraph', include_type: 'system'),
  ]
  dump_sources = []
  subdir('dump')
  dump_part = static_library('fxq-dump-part', dump_sources, dependencies: dump_deps, kwargs: part)

  libraries += {
    'fxq-io': {'description': 'Model and data files for fxq', 'parts': io_part, 'deps': io_deps},
    'fxq-dump': {
      'description': 'XML dumps and drawings for fxq', 'parts': dump_part, 'deps': dump_deps,
    },
  }

  wants_xnnpack = get_option('xnnpack')
  xnnpack_deps = [
    libm,
    cc.find_library('XNNPACK', has_headers: 'xnnpack.h', required: wants_xnnpack),
    cc.find_library('pthreadpool', has_headers: 'pthreadpool.h', required: wants_xnnpack),
  ]
  if (xnnpack_deps[1].found() and xnnpack_deps[2].found()
      and cc.has_header_symbol('xnnpack.h', 'xnn_define_convert', required: wants_xnnpack))
    subdir('xnnpack')
    libraries += {
      'fxq-xnnpack': {
        'description': 'An XNNPACK backend for fxq', 'parts': xnnpack_part, 'deps': xnnpack_deps,
        'links': ['XNNPACK', 'pthreadpool'],
      },
    }
  endif
endif

# Lines such as "arena_alloc fxqbase_arena_alloc". The prefix keeps the helpers clear of a program's
# own names. Their symbol version names this release, so the loader refuses to pair the libraries of
# two releases, whose helpers may differ.
if can_seal
  private_names = custom_target(
    input: base, output: 'private-names.txt', capture: true,
    command: [find_program('private_names.sh'), binutils['nm'], '@INPUT@'],
  )
endif
private_map = configure_file(
  input: 'private.map.in', output: 'private.map',
  configuration: {'version': meson.project_version()},
)
version_script = cc.get_supported_link_arguments(
  is_elf ? '-Wl,--version-script=' + meson.current_source_dir() / 'fxq.map' : [],
)
private_version_script = cc.get_supported_link_arguments(
  is_elf ? '-Wl,--version-script=' + meson.current_build_dir() / 'private.map' : [],
)
# The tables of ops and rules are full of pointers, whose relocations take 130 kB unless packed.
packed_relocations = cc.get_supported_link_arguments(
  is_elf and cc.has_header_symbol('elf.h', 'DT_RELR') ? '-Wl,-z,pack-relative-relocs' : [],
)
# Or two files' static functions of one name would share a section, and be kept together.
separate_sections = cc.get_supported_link_arguments(is_elf ? '-Wl,--unique' : [])
pkgconfig = import('pkgconfig')

# For a row such as fxq-io this defines libfxq_io, fxq_io_dep, and dependency('fxq-io').
foreach name, row : libraries
  is_core = name == 'fxq'
  settings = {
    'dependencies': row['deps'],
    'link_with': is_core ? [] : libfxq,
    'link_language': 'c',
    'link_args': packed_relocations + version_script + (is_core ? private_version_script : []),
    'link_depends': ['fxq.map', private_map],
    'version': meson.project_version(),
    'install': true,
    'install_rpath': is_core or system_prefix ? '' : own_folder,
  }
  if can_seal or is_wasm
    joined = custom_target(
      input: row['parts'], output: name + '-joined.o',
      command: [
        cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@', separate_sections,
        '-Wl,--whole-archive', '@INPUT@', '-Wl,--no-whole-archive',
      ],
    )
  endif
  if can_seal
    sealed = custom_target(
      input: [joined, private_names], output: name + '.o',
      command: [
        binutils['objcopy'], '--localize-hidden', '--redefine-syms', '@INPUT1@', '@INPUT0@',
        '@OUTPUT@',
      ],
    )
    built = library(name, sealed, kwargs: settings)
  elif is_wasm
    sealed = custom_target(
      input: joined, output: name + '.o',
      command: [find_program('seal_wasm.py'), '@INPUT@', '@OUTPUT@'],
    )
    built = static_library(name, sealed, link_language: 'c', dependencies: row['deps'], install: true)
  else
    built = shared_library(name, link_whole: [row['parts'], is_core ? [] : base], kwargs: settings)
  endif
  built_dep = declare_dependency(
    include_directories: public_include, link_with: is_core ? built : [built, libfxq],
  )
  set_variable('lib' + name.underscorify(), built)
  set_variable(name.underscorify() + '_dep', built_dep)
  meson.override_dependency(name, built_dep)
  pkgconfig.generate(built, description: row['description'], requires: is_core ? [] : libfxq)
endforeach

# The usual relative search path needs /proc, which a bare chroot lacks.
in_build = {'build_rpath': meson.current_build_dir()}
