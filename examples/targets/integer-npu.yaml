# An accelerator with no floating point at all. docs/targets.md describes every key.
#
#   fxq quantize model.onnx --calib data --target integer-npu.yaml -o model.fxq
#
# The model's inputs and outputs become codes, whose scales `fxq info` gives.

activations:
  type: s8
  symmetric: true
  power-of-two: true

weights:
  type: s8
  range: [-127, 127]
  symmetric: true
  per: channel
  power-of-two: true

bias: s32
requantize: tflite   # a multiplier and a shift, rounded as in TFLite and CMSIS-NN
forbid: [float]

ops:
  conv: {class: weighted, fuses: [relu, clamp]}
  linear: {class: weighted, fuses: [relu, clamp]}
  other-layers: {class: weighted, fuses: [relu, clamp]}
  gather:
    - {class: weighted, when: embedding}
    - sharing

  # The result has a range of its own.
  add: {class: own, fuses: [relu, clamp]}
  sub: own
  mul: own
  div: own
  minimum: own
  maximum: own
  matmul: own
  avg_pool: own
  mean: own
  sum: own
  amax: own
  layer_norm: own
  rms_norm: own

  # So has that of these, which are tables of 256 codes.
  relu: own
  clamp: own
  leaky_relu: own
  elu: own
  hardswish: own
  silu: own
  mish: own
  gelu: own
  gelu_tanh: own
  softplus: own
  abs: own
  neg: own
  exp: own
  erf: own
  sqrt: own
  pow: own

  # The result lies between -1 and 1.
  softmax: {class: fixed, scale: 1/128}
  sigmoid: {class: fixed, scale: 1/128}
  hardsigmoid: {class: fixed, scale: 1/128}
  tanh: {class: fixed, scale: 1/128}

  # These only select or move codes.
  max_pool: sharing
  reshape: sharing
  transpose: sharing
  slice: sharing
  concat: sharing
  expand: sharing
  pad: sharing
  resize_nearest: sharing
