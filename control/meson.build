control_sources = []
subdir('base')
subdir('store')
subdir('replica')
subdir('admission')
subdir('meta')
subdir('conn')
subdir('command')
subdir('core')
subdir('fsck')

control_needs = [dataplane, jansson, threads, dependency('libcrypto'), dependency('libpcre2-8')]
control = declare_dependency(
  dependencies: control_needs,
  link_with: static_library('control', control_sources, dependencies: control_needs))

mgmt_sources = []
subdir('mgmt')

mgmt_needs = [control, dependency('libmicrohttpd'), dependency('gnutls'), libcurl]
mgmt = declare_dependency(
  dependencies: mgmt_needs,
  link_with: static_library('mgmt', mgmt_sources, dependencies: mgmt_needs))

subdir('cmd')
