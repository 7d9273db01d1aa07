wirehare_sources += files('admin_socket.c', 'broker.c', 'capture.c', 'descriptors.c',
  'first_user.c', 'listeners.c', 'main.c', 'opening.c', 'settings.c', 'status.c', 'transports.c',
  'worker.c')
