sim = executable('wirehare-sim',
  'auditor.c', 'bounds.c',
  'broker.c', 'channel.c', 'churner.c', 'client.c', 'content.c', 'coverage.c',
  'crowd.c', 'garbage.c', 'inbound.c', 'letter.c', 'link.c', 'main.c', 'operator.c', 'oracle.c',
  'outbound.c', 'peer.c', 'run.c', 'workers.c', 'world.c',
  'crash/account.c', 'crash/clerk.c', 'crash/desk.c', 'crash/drain.c', 'crash/flood.c',
  'crash/habits.c', 'crash/lives.c', 'crash/siege.c', 'crash/verdict.c',
  'disk/disk.c', 'disk/faults.c', 'disk/files.c', 'disk/verbs.c',
  'scenes/ack_timeout.c', 'scenes/churn.c', 'scenes/consumer_priorities.c',
  'scenes/delays.c', 'scenes/expiry.c', 'scenes/forwarding.c', 'scenes/poison.c', 'scenes/retries.c',
  'scenes/dead_letters.c', 'scenes/desertion.c',
  'scenes/priorities.c', 'scenes/queue_expiry.c', 'scenes/replies.c',
  'scenes/routing.c', 'scenes/stampede.c',
  'scenes/syn_flood.c', 'scenes/takeover.c', 'scenes/transactions.c',
  dependencies: [cmd, mgmt])

# In halves, and first, so that no CPU waits for them.
test('sim_1', sim, args: ['1', '125'], suite: 'sim', timeout: 600, priority: 1)
test('sim_2', sim, args: ['126', '250'], suite: ['sim', 'long'], timeout: 600, priority: 1)
test('crashes', sim, args: ['--crashes', '1', '200'], suite: 'sim', timeout: 600)
test('missing_sync', sim, args: ['--without-sync', '1', '20'], suite: 'sim', timeout: 600)
