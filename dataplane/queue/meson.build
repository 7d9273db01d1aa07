dataplane_sources += files('agenda.c', 'backlog.c', 'births.c', 'channel.c', 'charge.c',
  'consumer.c', 'dead_letter.c', 'deferred.c', 'delay.c', 'dispatch.c', 'draft.c', 'forward.c',
  'get.c', 'inspect.c', 'jobs.c', 'journal.c', 'limits.c', 'loaded.c', 'paging.c', 'purge.c',
  'retry.c', 'rotation.c', 'shard.c', 'shed.c', 'spool.c', 'stored.c', 'suspect.c', 'swap.c',
  'sweep.c', 'throttle.c', 'timetable.c', 'x_death.c')
