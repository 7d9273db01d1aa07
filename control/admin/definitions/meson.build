definitions_file_sources = files('file.c')

definitions = declare_dependency(
  dependencies: [dataplane, jansson, threads],
  link_with: static_library('definitions',
    definitions_file_sources,
    'access.c', 'declare.c', 'entry.c', 'export.c', 'import.c', 'inventory.c', 'load.c',
    'parameters.c', 'policies.c', 'topology.c',
    dependencies: [dataplane, jansson, threads, dependency('libcrypto')]))
