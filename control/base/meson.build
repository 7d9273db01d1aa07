control_sources += files('base.c', 'completion.c', 'task.c')
