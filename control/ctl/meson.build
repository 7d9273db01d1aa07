socket_path_sources = files('socket_path.c')

# What check_store does, without its command line and its report.
check_sources = files(
  'check/contents.c', 'check/damage.c', 'check/definitions.c', 'check/rebuild.c',
  'check/salvage.c', 'check/survey.c', 'check/walk.c')

ctl_sources = check_sources + definitions_file_sources + socket_path_sources + files(
  '../admin/account.c', '../admin/buffer.c', '../admin/json.c', '../admin/outline.c',
  '../daemon/parse.c', 'answer.c', 'call.c', 'capture.c', 'check/check.c',
  'check/directory.c', 'check/report.c', 'help.c', 'main.c', 'options.c', 'pcap.c', 'print.c',
  'private_file.c', 'request.c')
