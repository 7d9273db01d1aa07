wirehare_sources += files('admin_socket.c', 'broker.c', 'capture.c', 'descriptors.c',
  'first_user.c', 'main.c', 'startup.c', 'status.c', 'transports.c', 'worker.c')
