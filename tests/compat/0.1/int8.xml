<?xml version="1.0" encoding="UTF-8"?>
<graph version="1">
  <placeholder name="x" target="image">
    <result type="f32[batch, 3, height, width]"/>
  </placeholder>
  <get_attr name="stem_conv_input_scale_0" target="stem_conv_input_scale_0">
    <result type="f32[]"/>
    <value>[0.020772059]</value>
  </get_attr>
  <get_attr name="stem_conv_input_zero_point_0" target="stem_conv_input_zero_point_0">
    <result type="s32[]"/>
    <value>[132]</value>
  </get_attr>
  <call_function name="quantize" target="quantize">
    <arg node="x"/>
    <arg node="stem_conv_input_scale_0"/>
    <arg node="stem_conv_input_zero_point_0"/>
    <result type="u8[batch, 3, height, width]"/>
  </call_function>
  <call_function name="dequantize" target="dequantize">
    <arg node="quantize"/>
    <arg node="stem_conv_input_scale_0"/>
    <arg node="stem_conv_input_zero_point_0"/>
    <result type="f32[batch, 3, height, width]"/>
  </call_function>
  <get_attr name="_scale_0" target="_scale_0">
    <result type="f32[4]"/>
    <value>[0.0037165354, 0.0033307087, 0.0036614174, 0.0029606298]</value>
  </get_attr>
  <get_attr name="_zero_point_0" target="_zero_point_0">
    <result type="s32[4]"/>
    <value>[0, 0, 0, 0]</value>
  </get_attr>
  <get_attr name="block_weight_1" target="block.weight">
    <result type="s8[4, 1, 3, 3]"/>
    <value>[-14, -36, -105, -80, -58, -50, -50, 21, 127, 83, 87, 78, 29, 125, 57, 0,
    -127, -4, -78, -100, 2, 78, -56, 73, 7, -96, 127, -33, -69, 117, -127, 79,
    -105, -36, -91, 115]</value>
  </get_attr>
  <call_function name="dequantize_1" target="dequantize">
    <arg node="block_weight_1"/>
    <arg node="_scale_0"/>
    <arg node="_zero_point_0"/>
    <literal name="qmin" value="-127"/>
    <literal name="qmax" value="127"/>
    <literal name="dtype" value="s8"/>
    <result type="f32[4, 1, 3, 3]"/>
  </call_function>
  <get_attr name="b2" target="block.bias">
    <result type="f32[4]"/>
    <value>[-0.022, 0.095, 0.025, 0.039]</value>
  </get_attr>
  <get_attr name="_scale_1" target="_scale_1">
    <result type="f32[5]"/>
    <value>[0.006944882, 0.0076850397, 0.0022283464, 0.0077165356, 0.0063779526]</value>
  </get_attr>
  <get_attr name="_zero_point_1" target="_zero_point_1">
    <result type="s32[5]"/>
    <value>[0, 0, 0, 0, 0]</value>
  </get_attr>
  <get_attr name="head_weight_1" target="head.weight">
    <result type="s8[5, 4]"/>
    <value>[6, -55, -30, 127, -78, 127, 67, -36, 127, -107, -106, 4, -125, -2, 122, -56,
    78, -18, -91, 127]</value>
  </get_attr>
  <call_function name="dequantize_2" target="dequantize">
    <arg node="head_weight_1"/>
    <arg node="_scale_1"/>
    <arg node="_zero_point_1"/>
    <literal name="qmin" value="-127"/>
    <literal name="qmax" value="127"/>
    <literal name="dtype" value="s8"/>
    <result type="f32[5, 4]"/>
  </call_function>
  <get_attr name="b3" target="head.bias">
    <result type="f32[5]"/>
    <value>[-0.29, -0.118, 0.299, -0.143, 0.209]</value>
  </get_attr>
  <get_attr name="_scale_2" target="_scale_2">
    <result type="f32[4]"/>
    <value>[0.00492979, 0.003225328, 0.0032344665, 0.0029806504]</value>
  </get_attr>
  <get_attr name="_zero_point_2" target="_zero_point_2">
    <result type="s32[4]"/>
    <value>[0, 0, 0, 0]</value>
  </get_attr>
  <get_attr name="stem_conv_weight_2" target="stem.conv.weight">
    <result type="s8[4, 3, 3, 3]"/>
    <value>[2, 82, -65, 82, -34, -14, 60, -17, 9, -86, 46, 7, -31, 52, -36, -8,
    -67, -18, -54, -43, 45, -40, -3, 87, 84, 41, 7, -36, -54, 76, 3, -62,
    20, 44, 18, 67, -74, 5, -7, -70, 23, 57, 15, -39, 55, 2, 2, 41,
    -57, 51, 30, 46, -50, 49, -52, -70, 59, 60, 63, -5, -38, -82, 24, 37,
    56, -36, -48, 23, 51, 77, -58, -3, 66, -13, 15, -79, 29, 70, 55, 64,
    27, -44, 47, -50, 58, -76, 57, -58, -22, -32, 33, -56, -18, -86, -41, -14,
    -69, 23, -21, 39, 27, -12, 64, 23, 54, -28, 8, -53]</value>
  </get_attr>
  <call_function name="dequantize_3" target="dequantize">
    <arg node="stem_conv_weight_2"/>
    <arg node="_scale_2"/>
    <arg node="_zero_point_2"/>
    <literal name="qmin" value="-127"/>
    <literal name="qmax" value="127"/>
    <literal name="dtype" value="s8"/>
    <result type="f32[4, 3, 3, 3]"/>
  </call_function>
  <get_attr name="stem_norm_bias_1" target="stem.norm.bias">
    <result type="f32[4]"/>
    <value>[-0.040999707, 0.12574008, 0.034409054, -0.13731258]</value>
  </get_attr>
  <call_function name="conv" target="conv" origin="/stem/&quot;Conv&quot; &lt;1&gt; é\x09" scope="stem.conv">
    <arg node="dequantize"/>
    <arg node="dequantize_3"/>
    <arg node="stem_norm_bias_1"/>
    <literal name="pad_before" value="[1, 1]"/>
    <literal name="pad_after" value="[1, 1]"/>
    <result type="f32[batch, 4, height, width]"/>
  </call_function>
  <call_function name="r1" target="relu" origin="/stem/Relu" scope="stem">
    <arg node="conv"/>
    <result type="f32[batch, 4, height, width]"/>
  </call_function>
  <get_attr name="stem_scale_0" target="stem_scale_0" origin="/stem/Relu" scope="stem">
    <result type="f32[]"/>
    <value>[0.008386948]</value>
  </get_attr>
  <get_attr name="stem_zero_point_0" target="stem_zero_point_0" origin="/stem/Relu" scope="stem">
    <result type="s32[]"/>
    <value>[0]</value>
  </get_attr>
  <call_function name="quantize_4" target="quantize" origin="/stem/Relu" scope="stem">
    <arg node="r1"/>
    <arg node="stem_scale_0"/>
    <arg node="stem_zero_point_0"/>
    <result type="u8[batch, 4, height, width]"/>
  </call_function>
  <call_function name="dequantize_4" target="dequantize" origin="/stem/Relu" scope="stem">
    <arg node="quantize_4"/>
    <arg node="stem_scale_0"/>
    <arg node="stem_zero_point_0"/>
    <result type="f32[batch, 4, height, width]"/>
  </call_function>
  <call_function name="p" target="max_pool" origin="/Pool">
    <arg node="dequantize_4"/>
    <literal name="kernel" value="[2, 2]"/>
    <literal name="stride" value="[2, 2]"/>
    <result type="f32[batch, 4, floordiv(height, 2), floordiv(width, 2)]"/>
  </call_function>
  <get_attr name="_scale_3" target="_scale_3" origin="/Pool">
    <result type="f32[]"/>
    <value>[0.008386948]</value>
  </get_attr>
  <get_attr name="_zero_point_3" target="_zero_point_3" origin="/Pool">
    <result type="s32[]"/>
    <value>[0]</value>
  </get_attr>
  <call_function name="quantize_5" target="quantize" origin="/Pool">
    <arg node="p"/>
    <arg node="_scale_3"/>
    <arg node="_zero_point_3"/>
    <result type="u8[batch, 4, floordiv(height, 2), floordiv(width, 2)]"/>
  </call_function>
  <call_function name="dequantize_5" target="dequantize" origin="/Pool">
    <arg node="quantize_5"/>
    <arg node="_scale_3"/>
    <arg node="_zero_point_3"/>
    <result type="f32[batch, 4, floordiv(height, 2), floordiv(width, 2)]"/>
  </call_function>
  <call_function name="c2" target="conv" origin="/block/Conv" scope="block">
    <arg node="dequantize_5"/>
    <arg node="dequantize_1"/>
    <arg node="b2"/>
    <literal name="pad_before" value="[1, 1]"/>
    <literal name="pad_after" value="[1, 1]"/>
    <literal name="groups" value="4"/>
    <result type="f32[batch, 4, floordiv(height, 2), floordiv(width, 2)]"/>
  </call_function>
  <call_function name="s" target="add" origin="/block/Add" scope="block">
    <arg node="c2"/>
    <arg node="dequantize_5"/>
    <result type="f32[batch, 4, floordiv(height, 2), floordiv(width, 2)]"/>
  </call_function>
  <call_function name="f" target="reshape" origin="/Flatten">
    <arg node="s"/>
    <literal name="shape" value="[batch, 4, floordiv(height, 2)*floordiv(width, 2)]"/>
    <result type="f32[batch, 4, floordiv(height, 2)*floordiv(width, 2)]"/>
  </call_function>
  <call_function name="t" target="transpose" origin="/Transpose">
    <arg node="f"/>
    <literal name="perm" value="[0, 2, 1]"/>
    <result type="f32[batch, floordiv(height, 2)*floordiv(width, 2), 4]"/>
  </call_function>
  <call_function name="choose_qparams" target="choose_qparams" origin="/Transpose">
    <arg node="t"/>
    <literal name="axis" value="2"/>
    <literal name="eps" value="3.5527137e-15"/>
    <result type="f32[batch, floordiv(height, 2)*floordiv(width, 2), 1]"/>
    <result type="s32[batch, floordiv(height, 2)*floordiv(width, 2), 1]"/>
  </call_function>
  <call_function name="getitem" target="getitem" origin="/Transpose">
    <arg node="choose_qparams"/>
    <literal name="index" value="0"/>
    <result type="f32[batch, floordiv(height, 2)*floordiv(width, 2), 1]"/>
  </call_function>
  <call_function name="getitem_1" target="getitem" origin="/Transpose">
    <arg node="choose_qparams"/>
    <literal name="index" value="1"/>
    <result type="s32[batch, floordiv(height, 2)*floordiv(width, 2), 1]"/>
  </call_function>
  <call_function name="quantize_6" target="quantize" origin="/Transpose">
    <arg node="t"/>
    <arg node="getitem"/>
    <arg node="getitem_1"/>
    <result type="u8[batch, floordiv(height, 2)*floordiv(width, 2), 4]"/>
  </call_function>
  <call_function name="dequantize_6" target="dequantize" origin="/Transpose">
    <arg node="quantize_6"/>
    <arg node="getitem"/>
    <arg node="getitem_1"/>
    <result type="f32[batch, floordiv(height, 2)*floordiv(width, 2), 4]"/>
  </call_function>
  <call_function name="y" target="linear" origin="/head/Gemm" scope="head">
    <arg node="dequantize_6"/>
    <arg node="dequantize_2"/>
    <arg node="b3"/>
    <result type="f32[batch, floordiv(height, 2)*floordiv(width, 2), 5]"/>
  </call_function>
  <call_function name="z" target="softmax" origin="/Softmax">
    <arg node="y"/>
    <literal name="axis" value="2"/>
    <result type="f32[batch, floordiv(height, 2)*floordiv(width, 2), 5]"/>
  </call_function>
  <call_function name="k" target="topk" origin="/TopK">
    <arg node="z"/>
    <literal name="axis" value="2"/>
    <literal name="count" value="2"/>
    <result type="f32[batch, floordiv(height, 2)*floordiv(width, 2), 2]"/>
    <result type="s64[batch, floordiv(height, 2)*floordiv(width, 2), 2]"/>
  </call_function>
  <call_function name="best" target="getitem" origin="/TopK">
    <arg node="k"/>
    <literal name="index" value="0"/>
    <result type="f32[batch, floordiv(height, 2)*floordiv(width, 2), 2]"/>
  </call_function>
  <output>
    <arg name="scores" node="z"/>
    <arg name="best two" node="best"/>
  </output>
</graph>
