test('net',
  executable('test-net',
    'script.c', 'checksum_test.c', 'link_test.c', 'lossy_test.c', 'offload_test.c',
    'shipped_bugs_test.c', 'tcp_close_test.c', 'tcp_congestion_test.c', 'tcp_cookie_test.c',
    'tcp_mtu_test.c', 'tcp_open_test.c', 'tcp_receive_test.c', 'tcp_send_test.c',
    'tcp_window_test.c', 'second_port_test.c', 'tickle_test.c',
    dependencies: [dataplane, criterion]),
  suite: 'unit',
  timeout: 300)
