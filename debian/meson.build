# What `meson install` adds to the programs, with or without the package.
configuration = get_option('prefix') / get_option('sysconfdir') / 'wirehare/wirehare.conf'

configure_file(input: 'wirehare.service.in', output: 'wirehare.service',
  configuration: {
    'PROGRAM': get_option('prefix') / get_option('bindir') / 'wirehare',
    'CONFIGURATION': configuration,
  },
  install_dir: 'lib/systemd/system')
install_data('sysusers.conf', rename: 'wirehare.conf', install_dir: 'lib/sysusers.d')
sample = custom_target(input: 'wirehare.conf.in', output: 'wirehare.conf',
  command: [render, '@INPUT@', '@OUTPUT@'],
  install: true, install_dir: get_option('datadir') / 'wirehare')
meson.add_install_script('install-configuration', sample, configuration)
programs += sample
programs += custom_target('completion', input: 'completion.bash.in', output: 'wirehare-ctl',
  command: [render, '@INPUT@', '@OUTPUT@'],
  install: true, install_dir: get_option('datadir') / 'bash-completion/completions')
