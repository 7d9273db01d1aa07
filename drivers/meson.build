subdir('dpdk')

kernel_drivers = declare_dependency(
  dependencies: [base, threads],
  link_with: static_library('kernel_drivers',
    'host/host.c', 'socket/listen.c', 'socket/sockets.c',
    dependencies: [base, threads]))

liburing = dependency('liburing', version: '>= 2.3')
uring_driver = declare_dependency(
  dependencies: [base, liburing],
  link_with: static_library('uring_driver',
    'uring/directory.c', 'uring/files.c', 'uring/job.c', 'uring/uring.c',
    dependencies: [base, liburing]))

libssl = dependency('openssl', version: '>= 3.0')
tls_driver = declare_dependency(
  dependencies: [kernel_drivers, libssl],
  link_with: static_library('tls_driver',
    'tls/connection.c', 'tls/context.c', 'tls/engine.c', 'tls/handover.c', 'tls/identity.c',
    'tls/memory.c', 'tls/records.c', 'tls/thread.c',
    dependencies: [kernel_drivers, libssl]))
