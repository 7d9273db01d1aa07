ctl_sources += files('answer.c', 'call.c', 'capture.c', 'check_directory.c', 'check_report.c',
  'check_store.c', 'help.c', 'main.c', 'options.c', 'pcap.c', 'print.c', 'private_file.c',
  'request.c')
