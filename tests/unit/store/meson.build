test('store',
  executable('test-store',
    '../lib/fixture.c', 'fixture.c', 'checkpoint_files_test.c', 'crc32c_test.c', 'format_test.c',
    'fsck_test.c', 'index_test.c', 'recovery_test.c', 'reuse_test.c', 'zero_fill_test.c',
    dependencies: [control, support, criterion]),
  suite: 'unit',
  timeout: 120)
