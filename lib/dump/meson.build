dump_sources += files(
  'blocks.c',
  'diff.c',
  'drawing.c',
  'label.c',
  'plan_chart.c',
  'plan_text.c',
  'report.c',
  'report_colour.c',
  'summary.c',
  'view.c',
  'xml_read.c',
  'xml_write.c',
)

if get_option('link_graphviz_plugins')
  plugin_folder = dependency('libgvc').get_variable('libdir') / 'graphviz'
  dump_deps += [
    cc.find_library('gvplugin_core', dirs: plugin_folder),
    cc.find_library('gvplugin_dot_layout', dirs: plugin_folder),
    declare_dependency(compile_args: '-DFXQ_LINKS_GRAPHVIZ_PLUGINS'),
  ]
endif
