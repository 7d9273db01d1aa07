test('dpdk',
  executable('test-dpdk',
    'card.c', 'card_rx.c', 'card_tx.c', 'models.c', 'rig.c', 'buffer_test.c', 'offload_test.c',
    'start_test.c', 'steering_test.c', 'watch_test.c',
    dependencies: [dpdk_driver, libdpdk, criterion]),
  suite: 'unit',
  timeout: 300)
