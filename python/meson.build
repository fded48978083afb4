# The Python package. pyproject.toml turns it on, with static libraries, so that a wheel has one
# shared object and a command that needs none of ours.
assert(get_option('default_library') == 'static', 'build the Python package with `pip install .`')
python = import('python').find_installation(modules: ['cffi'])
# auditwheel refuses a shared object among the pure files.
package_dir = python.get_install_dir(pure: false) / 'fxq'

shared_module(
  'fxq-python', 'fingerprint.c', dependencies: dependency('threads'),
  link_whole: [libfxq, libfxq_io, libfxq_dump], link_language: 'c',
  link_args: version_script, install: true, install_dir: package_dir, install_tag: 'runtime',
)

headers = [meson.current_source_dir() / 'fingerprint.h']
foreach name : ['fxq.h', 'io.h', 'dump.h']
  headers += meson.project_source_root() / 'include/fxq' / name
endforeach
custom_target(
  input: 'declare.py', output: '_declared.py', depfile: '_declared.d',
  command: [python, '@INPUT@', '@OUTPUT@', '@DEPFILE@', headers],
  install: true, install_dir: package_dir, install_tag: 'python-runtime',
)

python.install_sources(
  'fxq/__init__.py',
  'fxq/_arrays.py',
  'fxq/_cluster.py',
  'fxq/_compare.py',
  'fxq/_data.py',
  'fxq/_delegate.py',
  'fxq/_errors.py',
  'fxq/_job.py',
  'fxq/_layer.py',
  'fxq/_model.py',
  'fxq/_native.py',
  'fxq/_node.py',
  'fxq/_partition.py',
  'fxq/_plan.py',
  'fxq/_program.py',
  'fxq/_quantize.py',
  'fxq/_results.py',
  'fxq/_session.py',
  'fxq/_settings.py',
  'fxq/_statistics.py',
  'fxq/_target.py',
  'fxq/_vectors.py',
  'fxq/_verdict.py',
  'fxq/backend.py',
  'fxq/py.typed',
  subdir: 'fxq', pure: false,
)
python.install_sources(
  'fxq/_dynamo/__init__.py',
  'fxq/_dynamo/part.py',
  'fxq/_dynamo/partition.py',
  'fxq/_dynamo/region.py',
  'fxq/_dynamo/weights.py',
  subdir: 'fxq/_dynamo', pure: false,
)
