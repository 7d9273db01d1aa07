sim = executable('wirehare-sim',
  'auditor.c', 'broker.c', 'channel.c', 'churner.c', 'client.c', 'content.c', 'crowd.c',
  'garbage.c', 'inbound.c', 'link.c', 'main.c', 'operator.c', 'oracle.c', 'outbound.c', 'run.c',
  'workers.c', 'world.c', parse_sources,
  dependencies: [control, net])

test('sim', sim, args: ['1', '250'], suite: 'sim', timeout: 600)
