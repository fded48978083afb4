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
