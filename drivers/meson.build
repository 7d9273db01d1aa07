subdir('dpdk')

kernel_drivers = declare_dependency(
  dependencies: [base, threads],
  link_with: static_library('kernel_drivers',
    'host/host.c', 'socket/listen.c', 'socket/sockets.c',
    dependencies: [base, threads]))
