"""The operators of ai.onnx.ml."""

from typing import Any

import numpy as np

from .case import Array, Case, between, family_of, floats, pick, whole


def case(op: str, *inputs: Array, outputs: int = 1, **attributes: Any) -> Case:
    return Case(op, list(inputs), attributes, outputs, domain="ai.onnx.ml", finite=True)


def numbers(count: int) -> list[float]:
    return [float(value) for value in floats(count)]


@family_of(5)
def preprocessing() -> Case:
    features = between(1, 9)
    shape = pick([[features], [between(1, 5), features]])
    x, codes, each = floats(*shape), whole(-1, 4, shape), pick([1, features])
    gaps = np.where(codes > 2, np.float32("nan"), x)
    keys: dict[str, Any] = {"keys_int64s": [3, 0, 1], "default_int64": 7}
    return pick(
        [
            case("Scaler", pick([x, codes]), offset=numbers(each), scale=numbers(each)),
            case("Imputer", gaps, imputed_value_floats=numbers(each), replaced_value_float=np.nan),
            case("Imputer", codes, imputed_value_int64s=[9] * each, replaced_value_int64=-1),
            case("Binarizer", x, threshold=0.25),
            case("Normalizer", pick([x, codes, x * 0]), norm=pick(["MAX", "L1", "L2"])),
            case("ArrayFeatureExtractor", x, whole(0, features - 1, pick([[3], [2, 1]]))),
            case("OneHotEncoder", codes, cats_int64s=[2, 0, 3]),
            case("OneHotEncoder", codes, cats_int64s=[2, 0, 3, 1, 4, -1], zeros=0),
            case("LabelEncoder", codes, values_int64s=[5, 6, -2], **keys),
            case("LabelEncoder", gaps, keys_floats=[np.nan, 1.0], values_floats=numbers(2)),
        ]
    )


@family_of(2)
def linear_model() -> Case:
    features, outputs = between(1, 9), between(2, 5)
    x = floats(*pick([[features], [between(1, 5), features]]))
    weights: dict[str, Any] = {"coefficients": numbers(outputs * features)}
    weights["intercepts"] = numbers(outputs)
    if between(0, 1):
        return case("LinearRegressor", x, targets=outputs, **weights)
    weights["post_transform"] = pick(["NONE", "SOFTMAX", "LOGISTIC"])
    labels = [7 - 3 * i for i in range(outputs)]
    return case("LinearClassifier", x, outputs=2, classlabels_ints=labels, **weights)
