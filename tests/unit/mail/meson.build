test('mail',
  executable('test-mail',
    '../base/fixture.c', 'fixture.c', 'blob_test.c', 'post_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
