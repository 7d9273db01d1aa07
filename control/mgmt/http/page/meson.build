page_files = custom_target('page_files.c',
  input: ['index.html', 'icon.svg', 'theme.css', 'layout.css', 'table.css', 'chart.css',
          'chart.js', 'detail.js', 'dom.js', 'feed.js', 'format.js', 'history.js', 'main.js',
          'model.js', 'overview.js', 'table.js', 'timing.js', 'views.js'],
  output: 'page_files.c',
  command: [find_program('embed'), '@INPUT@'],
  capture: true)
