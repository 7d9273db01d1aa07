mgmt_sources += files('browse.c', 'explain.c', 'findings.c', 'move.c', 'replay.c',
  'transfer.c')
