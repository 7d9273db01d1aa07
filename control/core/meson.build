control_sources += files('control.c')
