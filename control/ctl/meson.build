socket_path_sources = files('socket_path.c')
ctl_sources = files('call.c', 'main.c', 'print.c') + socket_path_sources
