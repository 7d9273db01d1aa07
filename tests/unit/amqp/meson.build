test('amqp',
  executable('test-amqp',
    '../base/fixture.c', 'method_test.c', 'properties_test.c', 'table_test.c', 'text_test.c',
    dependencies: [amqp, criterion]),
  suite: 'unit',
  timeout: 120)
