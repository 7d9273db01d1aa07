dataplane_sources += files('channel.c', 'charge.c', 'consumer.c', 'jobs.c', 'queue.c', 'rotation.c',
  'shard.c')
subdir('classic')
