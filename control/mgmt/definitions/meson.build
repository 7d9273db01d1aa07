mgmt_sources += files('access.c', 'declare.c', 'entry.c', 'export.c', 'file.c', 'import.c',
  'load.c', 'parameters.c', 'policies.c', 'symtab.c', 'topology.c')
