io_sources += files(
  'array_file.c',
  'array_fit.c',
  'array_samples.c',
  'array_write.c',
  'config_read.c',
  'config_write.c',
  'data.c',
  'folder.c',
  'image_samples.c',
  'input_type.c',
  'npy.c',
  'picture.c',
  'picture_jpeg.c',
  'picture_png.c',
  'resample.c',
  'yaml_file.c',
)
foreach name : ['libzip', 'yaml-0.1', 'libjpeg', 'libpng', 'libexif']
  io_deps += dependency(name, include_type: 'system')
endforeach
