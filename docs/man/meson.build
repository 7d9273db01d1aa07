foreach page : ['wirehare.1', 'wirehare-ctl.1', 'wirehare-perf.1', 'wirehare.conf.5']
  programs += custom_target(input: page + '.in', output: page,
    command: [render, '@INPUT@', '@OUTPUT@'],
    install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
endforeach
