sim = executable('wirehare-sim',
  'auditor.c', 'broker.c', 'channel.c', 'churner.c', 'client.c', 'content.c', 'crowd.c',
  'garbage.c', 'inbound.c', 'letter.c', 'link.c', 'main.c', 'operator.c', 'oracle.c', 'outbound.c',
  'peer.c', 'run.c', 'workers.c', 'world.c',
  'scenes/ack_timeout.c', 'scenes/churn.c', 'scenes/consumer_priorities.c',
  'scenes/dead_letters.c', 'scenes/priorities.c', 'scenes/queue_expiry.c', 'scenes/replies.c',
  'scenes/routing.c', 'scenes/takeover.c', 'scenes/transactions.c', parse_sources,
  dependencies: [control, net])

test('sim', sim, args: ['1', '250'], suite: 'sim', timeout: 600)
