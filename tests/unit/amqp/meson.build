test('amqp',
  executable('test-amqp',
    '../lib/fixture.c', 'client_test.c', 'method_test.c', 'properties_test.c', 'table_test.c',
    'text_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 120)
