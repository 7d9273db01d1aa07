mgmt_sources += files('access.c', 'declare.c', 'entry.c', 'export.c', 'file.c', 'import.c',
  'inventory.c', 'load.c', 'parameters.c', 'policies.c', 'topology.c')
