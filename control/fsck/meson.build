control_sources += files('damage.c', 'definitions.c', 'rebuild.c', 'salvage.c', 'scan.c',
  'verify.c', 'walk.c')
