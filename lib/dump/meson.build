dump_sources += files(
  'blocks.c',
  'diff.c',
  'drawing.c',
  'label.c',
  'report.c',
  'report_colour.c',
  'summary.c',
  'view.c',
  'xml_read.c',
  'xml_write.c',
)
