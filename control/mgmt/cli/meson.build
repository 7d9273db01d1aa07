mgmt_sources += files('cli_commands.c', 'limits.c', 'protocol.c')
