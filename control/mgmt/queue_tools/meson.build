mgmt_sources += files('browse.c', 'explain.c', 'move.c', 'replay.c', 'transfer.c')
