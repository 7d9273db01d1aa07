# The fuzzer of the link uses this too.
lone_replica = declare_dependency(
  dependencies: [control, support],
  link_with: static_library('lone_replica', 'links.c', 'node.c', 'samples.c',
    dependencies: control))

test('replica',
  executable('test-replica',
    '../lib/fixture.c', 'frame_test.c', 'member_test.c', 'primary_test.c', 'record_test.c',
    'standby_test.c',
    dependencies: [lone_replica, criterion]),
  suite: 'unit',
  timeout: 120)
