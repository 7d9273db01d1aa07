http_sources = files('buffer.c', 'emit.c', 'request.c')

subdir('page')
http_sources += [page_files, files('exposition.c', 'metrics.c', 'metrics_detailed.c', 'page.c',
  'page_data.c', 'spelling.c')]

http_needs = [control, threads, dependency('libmicrohttpd'), dependency('libpcre2-8'),
  dependency('gnutls'), dependency('libcrypto')]

http = declare_dependency(
  dependencies: http_needs,
  link_with: static_library('http', http_sources, dependencies: http_needs))
