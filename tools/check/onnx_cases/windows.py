"""Convolutions, pools and sampling."""

from typing import Any

import numpy as np

from .case import Case, between, family, family_of, floats, integers, perhaps, pick, several, size


def window(axes: int) -> dict[str, Any]:
    return {"strides": several(axes, 1, 3), "dilations": several(axes, 1, 2)}


@family_of(2)
def conv() -> Case:
    axes, groups = between(1, 3), pick([1, 1, 2, 5])
    inputs, filters = pick([1, 3, 32]), groups * pick([1, 2, 7, 32])
    kernel = pick([several(axes, 1, 3), [3] * axes])
    settings: dict[str, Any] = pick([window(axes), {}]) | {"group": groups}
    automatic = {"auto_pad": pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    settings |= pick([{"pads": several(2 * axes, 0, 2)}, automatic])
    x = floats(min(size(), 2), groups * inputs, *several(axes, 5, 14 if axes < 3 else 6))
    weight = floats(filters, inputs, *kernel) / 8
    return Case("Conv", [x, weight, perhaps(floats(filters))], settings)


@family
def global_pool() -> Case:
    op = pick(["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
    return Case(op, [floats(size(), between(1, 19), *several(between(1, 3), 1, 12))])


@family
def padded_pool() -> Case:
    axes = between(1, 2)
    settings = {"kernel_shape": several(axes, 2, 4), "strides": several(axes, 1, 2)}
    automatic = {"auto_pad": pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    x = floats(size(), between(1, 19), *several(axes, 4, 9))
    return Case(pick(["MaxPool", "AveragePool"]), [x], settings | automatic)


@family
def conv_transpose() -> Case:
    axes, groups = between(1, 3), between(1, 2)
    channels, filters = groups * between(1, 3), between(1, 3)
    kernel = several(axes, 3, 4)
    settings: dict[str, Any] = window(axes) | {"group": groups}
    settings["output_padding"] = [between(0, stride - 1) for stride in settings["strides"]]
    settings |= pick(
        [
            {"pads": several(2 * axes, 0, 2)},
            {"auto_pad": pick(["SAME_UPPER", "SAME_LOWER", "VALID"])},
        ]
    )
    x = floats(min(size(), 2), channels, *several(axes, 1, 5))
    inputs = [x, floats(channels, filters, *kernel), perhaps(floats(groups * filters))]
    return Case("ConvTranspose", inputs, settings)


@family
def pool() -> Case:
    axes, op = between(1, 3), pick(["MaxPool", "AveragePool", "LpPool"])
    kernel = several(axes, 1, 3)
    settings = window(axes) | {"kernel_shape": kernel, "ceil_mode": between(0, 1)}
    settings["pads"] = [between(0, size - 1) for size in kernel * 2]
    own = {"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}[op]
    settings[own] = between(0, 1) + (op == "LpPool")
    outputs = between(1, 2) if op == "MaxPool" else 1
    return Case(op, [floats(min(size(), 2), 3, *several(axes, 5, 8))], settings, outputs)


@family_of(3)
def resize() -> Case:
    x = floats(2, 3, pick([1, 2, 5, 9, 10, 50, 90]), between(2, 9))
    mode = pick(["nearest", "linear", "cubic"])
    modes = ["half_pixel", "pytorch_half_pixel", "asymmetric"]
    if mode != "nearest":  # Its ties fall either way in float32.
        modes += ["half_pixel_symmetric"]
    settings: dict[str, Any] = {"mode": mode}
    scales = wanted = roi = None
    if between(0, 1):
        choices = [
            0.3,
            0.5,
            0.6,
            0.7,
            0.75,
            0.9,
            1.0,
            1.05,
            1.1,
            1.3,
            4 / 3,
            1.5,
            1.7,
            2.0,
            2.3,
            3.0,
        ]
        scales = np.array([1, 1, pick(choices), pick(choices)], np.float32)
    else:
        wanted = integers(2, 3, *several(2, 2, 12))
        modes += ["align_corners"]
        if (wanted[2:] != x.shape[2:]).all():  # ONNX Runtime does not crop an axis that stays.
            modes += ["tf_crop_and_resize"]
    settings["coordinate_transformation_mode"] = coordinates = pick(modes)
    if coordinates == "tf_crop_and_resize":
        starts, ends = np.random.uniform(-0.2, 0.4, 2), np.random.uniform(0.6, 1.2, 2)
        roi = np.array([0, 0, *starts, 1, 1, *ends], np.float32)
        settings["extrapolation_value"] = 7.0
    elif mode != "nearest":
        settings["antialias"] = between(0, 1)
    if mode == "nearest":
        settings["nearest_mode"] = pick(
            ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        )
    if mode == "cubic":
        settings |= {"exclude_outside": between(0, 1), "cubic_coeff_a": pick([-0.5, -0.75])}
    return Case("Resize", [x, roi, scales, wanted], settings)


@family
def old_resize() -> Case:
    op, opset = pick([("Upsample", 9), ("Resize", 10)])
    scales = np.array([1, 1, *(pick([0.5, 0.75, 1.5, 2]) for _ in range(2))], np.float32)
    mode = pick(["nearest", "linear"])
    return Case(op, [floats(1, 2, *several(2, 2, 9)), scales], {"mode": mode}, opset=opset)


@family
def grid_sample() -> Case:
    axes = between(2, 3)
    settings = {
        "mode": pick(["linear", "nearest", "cubic"]),
        "padding_mode": pick(["zeros", "border", "reflection"]),
        "align_corners": between(0, 1),
    }
    inputs = [floats(2, 3, *several(axes, 2, 6)), floats(2, *several(axes, 1, 4), axes)]
    return Case("GridSample", [*inputs], settings, opset=20)


@family
def roi_align() -> Case:
    corners = np.random.uniform(-3, 12, (4, 2))
    boxes = np.hstack([corners, corners + np.random.uniform(0, 12, (4, 2))]).astype(np.float32)
    settings = {
        "coordinate_transformation_mode": pick(["half_pixel", "output_half_pixel"]),
        "mode": pick(["avg", "max"]),
        "output_height": between(1, 3),
        "output_width": between(1, 3),
        "sampling_ratio": between(0, 2),
        "spatial_scale": pick([1.0, 0.5]),
    }
    inputs = [floats(2, 3, 9, 11), boxes, integers(*several(4, 0, 1))]
    return Case("RoiAlign", [*inputs], settings, opset=16)


@family
def deform_conv() -> Case:
    groups, offset_groups = several(2, 1, 2)
    kernel, image, pads = several(2, 1, 3), several(2, 5, 7), several(4, 0, 1)
    settings = window(2) | {"pads": pads, "group": groups, "offset_group": offset_groups}
    reach = (np.array(kernel) - 1) * settings["dilations"]
    out = (np.array(image) + pads[:2] + pads[2:] - reach - 1) // settings["strides"] + 1
    taps = offset_groups * kernel[0] * kernel[1]
    inputs = [floats(2, 4, *image), floats(6, 4 // groups, *kernel), floats(2, 2 * taps, *out)]
    return Case(
        "DeformConv", [*inputs, perhaps(floats(6)), perhaps(floats(2, taps, *out))], settings
    )
