project('wirehare', 'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'optimization=3', 'debug=true', 'warning_level=2',
                    'b_lto=true', 'b_lto_threads=2', 'b_staticpic=false'])

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DWH_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
  '-Wno-missing-field-initializers',
  '-fno-strict-aliasing', # IPC messages and chunks are bytes that are read as structs
  language: 'c')

# DPDK needs as much, and POPCNT counts the tags of every ack.
if host_machine.cpu_family() == 'x86_64'
  add_project_arguments('-march=x86-64-v2', language: 'c')
endif

# GCC otherwise turns a memcpy of bounded length into `rep movsq`, which is slower than libc's.
add_project_arguments(
  meson.get_compiler('c').get_supported_arguments('-mstringop-strategy=libcall'), language: 'c')

# The compiler otherwise updates adjacent counters as one vector. The wide load then has to wait for
# the narrow stores of the previous message.
add_project_arguments('-fno-tree-slp-vectorize', language: 'c')

root = include_directories('.')
threads = dependency('threads')
jansson = dependency('jansson')

# What the system tests and the benchmarks need to be built.
programs = []

subdir('dataplane')
subdir('drivers')
subdir('control')
subdir('perf')

programs += executable('wirehare', wirehare_sources,
  dependencies: [doctor_command, cmd, mgmt, dpdk_driver, disk_driver, tls_driver, link_driver,
                 etcd_driver, dependency('libsystemd')],
  install: true)
programs += executable('wirehare-ctl', ctl_sources, dependencies: [cmd, mgmt], install: true)
programs += executable('wirehare-perf', perf_sources,
  dependencies: [load, qualify_checks, cmd, dpdk_driver, tls_driver, jansson], install: true)

subdir('docs/generator')
subdir('docs/man')
subdir('debian')

if get_option('tests')
  subdir('tests')
  subdir('tests/system')
  alias_target('programs', programs)
endif
