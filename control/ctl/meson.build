socket_path_sources = files('socket_path.c')

# What check_store does, without its command line and its report.
check_sources = files(
  'contents.c', 'damage.c', 'definitions.c', 'rebuild.c', 'salvage.c', 'survey.c', 'walk.c')

ctl_sources = check_sources + definitions_file_sources + socket_path_sources + files(
  '../admin/json.c', '../daemon/parse.c', 'call.c', 'capture.c', 'check.c', 'directory.c', 'help.c',
  'main.c', 'options.c', 'pcap.c', 'print.c', 'private_file.c', 'report.c', 'request.c')
