test('store',
  executable('test-store',
    '../lib/fixture.c', 'fixture.c', 'catalog_test.c', 'check_test.c', 'crc32c_test.c',
    'format_test.c', 'recovery_test.c',
    dependencies: [control, support, criterion]),
  suite: 'unit',
  timeout: 120)
