# What it takes to read a store, which wirehare-ctl does too.
catalog = declare_dependency(
  dependencies: log_format,
  link_with: static_library('catalog', 'catalog.c', 'extents.c', 'recovery.c', 'scanner.c',
    dependencies: log_format))
