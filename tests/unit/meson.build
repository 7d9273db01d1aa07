# Criterion is needed for the tests alone: the programs build without it.
criterion = dependency('criterion', required: false, disabler: true)

subdir('base')
subdir('net')
subdir('dpdk')
subdir('perf')
subdir('amqp')
subdir('mail')
subdir('shard')
subdir('control')
subdir('daemon')
subdir('session')
subdir('store')
