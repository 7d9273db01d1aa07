test('net',
  executable('test-net',
    'script.c', 'checksum_test.c', 'link_test.c', 'lossy_test.c', 'tcp_close_test.c',
    'tcp_open_test.c', 'tcp_receive_test.c', 'tcp_send_test.c',
    dependencies: [net, criterion]),
  suite: 'unit',
  timeout: 300)
