test('daemon',
  executable('test-daemon',
    'capture_test.c', 'doctor_card_test.c', 'doctor_host_test.c', 'liveness_test.c', 'machine.c',
    '../../../control/daemon/capture.c', '../../../drivers/dpdk/tap.c',
    dependencies: [doctor, start_up, kernel_drivers, jansson, criterion]),
  suite: 'unit',
  timeout: 120)
