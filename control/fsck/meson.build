control_sources += files('contents.c', 'damage.c', 'definitions.c', 'rebuild.c', 'salvage.c',
  'survey.c', 'walk.c')
