test('dpdk',
  executable('test-dpdk',
    'card.c', 'card_bond.c', 'card_rx.c', 'card_tx.c', 'fixture.c', 'models.c',
    'bond_test.c', 'buffer_test.c',
    'link_monitor_test.c', 'offload_test.c', 'start_test.c', 'steering_test.c', 'tso_test.c',
    'failure_test.c', 'ipv6_test.c', 'models_test.c', 'zero_copy_test.c',
    dependencies: [dpdk_driver, libdpdk, criterion]),
  suite: 'unit',
  timeout: 300)
