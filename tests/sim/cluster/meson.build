cluster_sim = executable('wirehare-cluster-sim',
  'audit.c', 'client.c', 'coverage.c', 'declarer.c', 'disks.c', 'etcd.c', 'faults.c', 'image.c',
  'ledger.c', 'links.c', 'main.c', 'node.c', 'operator.c', 'play.c', 'stories.c', 'wire.c',
  '../run.c',
  dependencies: [cmd, mgmt, support])

test('cluster_sim', cluster_sim, args: ['1', '1000'], suite: ['sim', 'long'], timeout: 600)
test('cluster_waivers', cluster_sim, args: ['--waive', 'each', '1', '2000'],
  suite: ['sim', 'long'], timeout: 600)
test('cluster_few', cluster_sim, args: ['1', '40'], suite: 'sim', timeout: 600, priority: 1)
