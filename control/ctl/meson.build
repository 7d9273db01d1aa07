socket_path_sources = files('socket_path.c')

# What check_store does, without its command line and its report.
check_sources = files(
  'contents.c', 'damage.c', 'definitions.c', 'rebuild.c', 'salvage.c', 'survey.c', 'walk.c')

ctl_sources = check_sources + socket_path_sources + files(
  '../admin/json.c', '../daemon/parse.c', 'call.c', 'capture.c', 'check.c', 'directory.c', 'main.c',
  'pcap.c', 'print.c', 'report.c')
