control_sources += files('copy.c', 'election.c', 'flows.c', 'frame.c', 'housekeeping.c',
  'in_sync.c', 'member.c', 'operator.c', 'peer.c', 'primary.c', 'record.c', 'replica.c',
  'retired.c', 'ship.c', 'standby.c', 'status.c', 'survey.c')
