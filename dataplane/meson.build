dataplane_sources = []
subdir('lib')
subdir('io')
subdir('net')
subdir('amqp')
subdir('ipc')
subdir('message')
subdir('wal')
subdir('route')
subdir('conn')
subdir('queue')
subdir('lcore')

dataplane = declare_dependency(
  include_directories: root,
  link_with: static_library('dataplane', dataplane_sources, include_directories: root))
