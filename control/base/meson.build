control_sources += files('completion.c')
