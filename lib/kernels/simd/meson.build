# Compiles the microkernels for each instruction set. Defines `kernel_archives`, and
# `carried_builds`, which describes the same builds to emit/carry/carry.py.

# The compiler's flags for each set that has every kernel.
base_sets = {'scalar': []}
# Builds that only multiply codes faster: a base set, and the flags to add to its own. One named
# BASE_paired is part of its base, and the others are sets that a user can name.
faster_products = {}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma']
  vnni = ['-mavxvnni']
  avx512 = ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  wide_vnni = ['-mavx512vnni']
  if '-DFXQ_EMULATE_SIMD' in get_option('c_args')
    vnni = ['-DFXQ_SIMD_EMULATED', '-Wno-psabi', '-O1']
    avx512 = vnni
    wide_vnni = []
  endif
  base_sets += {'avx2': avx2 + ['-DFXQ_SIMD_AVX2'], 'avx512': avx2 + avx512 + ['-DFXQ_SIMD_AVX512']}
  faster_products = {
    'avx2_paired': ['avx2', '-DFXQ_SIMD_PAIRED'],
    'avxvnni': ['avx2', vnni + ['-DFXQ_SIMD_VNNI']],
    'avx512_paired': ['avx512', '-DFXQ_SIMD_PAIRED'],
    'avx512vnni': ['avx512', wide_vnni + ['-DFXQ_SIMD_VNNI']],
  }
elif host_machine.cpu_family() == 'aarch64'
  base_sets += {'neon': ['-DFXQ_SIMD_NEON', '-march=armv8.2-a+dotprod']}
  faster_products = {'i8mm': ['neon', ['-march=armv8.2-a+dotprod+i8mm', '-DFXQ_SIMD_I8MM']]}
elif host_machine.cpu_family() == 'wasm32'
  base_sets += {'simd128': ['-DFXQ_SIMD_SIMD128', '-msimd128']}
endif

offered_sets = base_sets.keys()
foreach name, row : faster_products
  offered_sets += name.endswith('_paired') ? [] : name
endforeach
asked_sets = get_option('instruction_sets')
foreach name : asked_sets
  if name not in offered_sets
    error('instruction_sets: \'@0@\' is not one of those for @1@, which are @2@'.format(
      name, host_machine.cpu_family(), ', '.join(offered_sets),
    ))
  endif
endforeach
asked_sets = asked_sets == [] ? offered_sets : asked_sets
foreach name, row : faster_products
  asked_sets += name in asked_sets ? row[0] : []
endforeach

kernel_builds = {}
foreach name, flags : base_sets
  kernel_builds += name in asked_sets ? {name: flags} : {}
endforeach
# The portable kernels are a last resort where there are others.
if is_fastest and 'scalar' in kernel_builds and kernel_builds.keys().length() > 1
  kernel_builds += {'scalar': ['-Os']}
endif
foreach name, row : faster_products
  if name.split('_paired')[0] in asked_sets
    kernel_builds += {name: base_sets[row[0]] + ['-DFXQ_BASE_ISA=' + row[0], row[1]]}
  endif
endforeach

# With this optimization on, GCC 12 spills a tile's sums in every round and runs at half speed.
kernel_args = cc.get_id() == 'gcc' ? ['-fno-tree-ter'] : []
# On Arm it also spills them, by loading all of a round's weights first.
is_arm = host_machine.cpu_family() == 'aarch64'
kernel_args += cc.get_id() == 'gcc' and is_arm ? ['-fno-schedule-insns'] : []
is_fuzzing = ' '.join(get_option('c_args')).contains('fuzzer-no-link')
# Unrolled and instrumented, the kernels take minutes to compile.
kernel_args += is_fuzzing ? ['-O0'] : []
# Microkernels call no code of the caller's, so nothing unwinds through them.
kernel_args += is_fastest ? ['-fno-asynchronous-unwind-tables'] : []
kernel_args += unpadded_args

# Only select.c is told the list, so that another list compiles nothing else again.
selection_args = []
foreach name : offered_sets
  selection_args += name in kernel_builds ? '-DFXQ_WITH_' + name.to_upper() : []
endforeach
kernel_archives = [
  static_library('fxq-select', '../select.c', c_args: core_args + selection_args, kwargs: part),
]
carried_builds = selection_args
foreach name, flags : kernel_builds
  isa_sources = [
    product_sources, name in faster_products ? [] : other_sources,
    name in base_sets or name.endswith('vnni') ? attention_codes : [],
    name.endswith('_paired') ? [] : depthwise_sources,
    name.endswith('_paired') or name == 'scalar' ? [] : square_sources,
    name + '_paired' in faster_products ? [] : block_codes,
  ]
  isa_args = flags + ['-DFXQ_ISA=' + name]
  kernel_archives += static_library(
    'fxq-' + name, isa_sources, c_args: kernel_args + isa_args, kwargs: part,
  )
  carried_builds += ['--build', name, isa_args, isa_sources]
endforeach
