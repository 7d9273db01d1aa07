base = declare_dependency(
  include_directories: root,
  link_with: static_library('base',
    'accounts.c', 'assert.c', 'heap.c', 'idmap.c',
    'meter.c', 'namemap.c', 'sendq.c', 'timer.c', 'window.c',
    include_directories: root))
