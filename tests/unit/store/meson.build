test('store',
  executable('test-store',
    '../base/fixture.c', 'disk.c', 'fixture.c', 'catalog_test.c', 'check_test.c', 'crc32c_test.c',
    'format_test.c', 'recovery_test.c', check_sources,
    dependencies: [catalog, criterion]),
  suite: 'unit',
  timeout: 120)
