support = declare_dependency(
  dependencies: dataplane,
  link_with: static_library('support', 'disk.c', 'faults.c', 'files.c', dependencies: dataplane))
