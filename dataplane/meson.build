subdir('base')
subdir('net')

amqp = declare_dependency(
  dependencies: base,
  link_with: static_library('amqp',
    'amqp/deaths.c', 'amqp/method.c', 'amqp/properties.c', 'amqp/reply.c', 'amqp/table.c',
    dependencies: base))

log_format = declare_dependency(
  dependencies: amqp,
  link_with: static_library('log_format', 'log/crc32c.c', 'log/format.c', dependencies: amqp))

dataplane = declare_dependency(
  dependencies: log_format,
  link_with: static_library('dataplane',
    'core/core.c', 'core/describe.c', 'core/link.c', 'core/usage.c',
    'mail/blob.c', 'mail/message.c', 'mail/post.c', 'mail/publish.c',
    'route/headers.c', 'route/match.c', 'route/ring.c', 'route/routes.c', 'route/tree.c',
    'session/ack.c', 'session/admit.c', 'session/channel.c', 'session/confirm.c',
    'session/consumer.c', 'session/deliver.c', 'session/fence.c', 'session/frames.c',
    'session/heartbeat.c', 'session/input.c', 'session/outbox.c', 'session/publish.c',
    'session/rights.c', 'session/session.c', 'session/staging.c', 'session/target.c',
    'session/tenant.c', 'session/transaction.c', 'session/vet.c',
    'shard/agenda.c', 'shard/backlog.c', 'shard/births.c', 'shard/channel.c', 'shard/charge.c',
    'shard/consumer.c', 'shard/dead_letter.c', 'shard/deferred.c', 'shard/delay.c',
    'shard/dispatch.c', 'shard/draft.c', 'shard/forward.c', 'shard/get.c', 'shard/inspect.c',
    'shard/jobs.c', 'shard/journal.c', 'shard/limits.c', 'shard/loaded.c', 'shard/paging.c',
    'shard/purge.c', 'shard/retry.c', 'shard/rotation.c', 'shard/shard.c', 'shard/shed.c',
    'shard/spool.c', 'shard/stored.c', 'shard/suspect.c', 'shard/swap.c', 'shard/sweep.c',
    'shard/throttle.c', 'shard/timetable.c', 'shard/x_death.c',
    dependencies: amqp))
