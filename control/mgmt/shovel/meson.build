mgmt_sources += files('definition.c', 'ends.c', 'link.c', 'pump.c', 'rewrite.c', 'shovels.c',
  'socket.c', 'uri.c')
