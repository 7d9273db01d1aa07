mgmt_sources += files('backup.c', 'cli_commands.c', 'limits.c', 'protocol.c')
