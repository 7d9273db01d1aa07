load = declare_dependency(
  dependencies: amqp,
  link_with: static_library('load',
    'load/client.c', 'load/consumer.c', 'load/histogram.c', 'load/input.c', 'load/load.c',
    'load/producer.c',
    dependencies: amqp))

perf_sources = files('main.c', 'options.c', 'report.c')

executable('core-costs', 'costs/main.c', 'costs/trial.c', parse_sources,
  dependencies: [load, control, net, kernel_drivers])

executable('link-emulator', 'link.c', parse_sources, dependencies: base)
