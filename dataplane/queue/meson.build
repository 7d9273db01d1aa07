dataplane_sources += files('channel.c', 'charge.c', 'consumer.c', 'dedup.c', 'jobs.c', 'peek.c',
  'queue.c', 'rotation.c', 'shard.c')
subdir('classic')
subdir('stream')
