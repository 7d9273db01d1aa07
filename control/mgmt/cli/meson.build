mgmt_sources += files('backup.c', 'cli_commands.c', 'cluster.c', 'limits.c', 'protocol.c')
