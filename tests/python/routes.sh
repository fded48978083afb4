#!/usr/bin/env bash
# Installs the package by each route into an environment of its own, and runs the main job there,
# outside the checkout. The git route takes the last commit.
# usage: routes.sh PIP WHEEL [PIP OPTIONS]
set -euo pipefail
pip=$(realpath -s "$1")
wheel=$(realpath "$2")
shift 2
root=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# check_route NAME SOURCE [PIP OPTIONS]
check_route() {
    local folder=$work/$1
    python3 -m venv --without-pip "$folder"
    "$pip" --python "$folder/bin/python" install -q --no-compile "${@:2}"
    cd "$folder"
    cp "$root/examples/fashion/model.onnx" .
    bin/python -I - <<'PYTHON'
import sys
import numpy as np
import fxq

assert fxq.__file__.startswith(sys.prefix), fxq.__file__
images = np.random.default_rng(0).random((8, 1, 28, 28), np.float32)
np.save("images.npy", images)
model = fxq.load("model.onnx")
int8 = fxq.quantize(model, [images])
int8.save("python.fxq")
assert np.corrcoef(model.run(images)[0].flat, int8.run(images)[0].flat)[0, 1] > 0.99
PYTHON
    bin/fxq quantize model.onnx --calib images.npy -o command.fxq >/dev/null
    cmp python.fxq command.fxq
    if readelf -d bin/fxq lib/*/site-packages/fxq/*.so | grep -F -e "$root" -e '[libfxq.' -e '[libfxq-io.'; then
        echo "$1: the package depends on the checkout, or on another copy of fxq" >&2
        return 1
    fi
    echo "$1: ok"
}

check_route folder "$root" "$@" &
folder_route=$!
check_route git "git+file://$root" "$@" &
git_route=$!
check_route wheel "$wheel" &
status=0
for route in $folder_route $git_route $!; do
    wait "$route" || status=1
done
exit $status
