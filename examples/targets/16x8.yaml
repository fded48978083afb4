# 16-bit activations and 8-bit weights, for models that 8-bit activations would harm.
# docs/targets.md describes every key.
#
#   fxq quantize model.onnx --calib data --target 16x8.yaml -o model.onnx
#
# Inputs, outputs and the ops that are not listed stay in float. ONNX gets opset 21 QDQ.

activations:
  type: s16
  symmetric: true

weights:
  type: s8
  range: [-127, 127]
  symmetric: true
  per: channel

ops:
  conv: {class: weighted, fuses: [relu, clamp]}
  linear: {class: weighted, fuses: [relu, clamp]}
  other-layers: {class: weighted, fuses: [relu, clamp]}
  gather:
    - {class: weighted, when: large-embedding}
    - sharing
  add: {class: own, when: same-shapes, fuses: [relu, clamp]}
  avg_pool: own
  max_pool: sharing
  reshape: sharing
  transpose: sharing
  slice: sharing
  concat: sharing
  resize_nearest: sharing

# Quantize an op without weights only between layers, so that masks and the like stay in float.
sparing: true
