#!/usr/bin/env bash
# Installs the package by each route into an environment of its own, and runs the main job there,
# outside the checkout. The git route takes the last commit. WHEEL is from `tools/dev wheel`.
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
    local folder=$work/$1 path=$PATH
    # The wheel gets no compiler, nor any other program.
    [ "$1" != wheel ] || path=$folder/bin
    python3 -m venv --without-pip "$folder"
    PATH=$path "$pip" --python "$folder/bin/python" install -q --no-compile "${@:2}"
    cd "$folder"
    cp "$root/examples/fashion/model.onnx" .
    PATH=$path bin/python -I - "$1" <<'PYTHON'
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
int8.draw().save("python.svg")
if sys.argv[1] == "wheel":
    try:
        int8.draw().save("python.png")
    except fxq.UnsupportedError as error:
        assert "png" in str(error).rpartition("as png: ")[2], error
    else:
        sys.exit("the wheel found a renderer that it does not carry")
    graphviz = [line for line in open("/proc/self/maps") if "/libgv" in line]
    assert graphviz and all(sys.prefix in line for line in graphviz), graphviz
PYTHON
    PATH=$path bin/fxq quantize model.onnx --calib images.npy -o command.fxq >/dev/null
    PATH=$path bin/fxq dump command.fxq -o command.svg >/dev/null
    cmp python.fxq command.fxq
    grep -q '</svg>' python.svg
    grep -q '</svg>' command.svg
    local command=bin/fxq
    # auditwheel leaves a script in the command's place.
    [ "$1" != wheel ] || command=$(echo lib/*/site-packages/fxq.scripts/fxq)
    readelf -d "$command" lib/*/site-packages/fxq/*.so >needed
    if grep -F -e "$root" -e '[libfxq.' -e '[libfxq-io.' needed; then
        echo "$1: the package depends on the checkout, or on another copy of fxq" >&2
        return 1
    fi
    [ "$1" != wheel ] || check_carried "$command"
    echo "$1: ok"
}

# All that it loads is its own, or among the libraries that manylinux counts on.
check_carried() {
    local everywhere='lib(c|m|z|expat|gcc_s|stdc\+\+|pthread|dl)\.so' library
    ldd "$1" lib/*/site-packages/fxq/*.so >loaded
    if grep -F '=>' loaded | grep -vF "=> $(pwd -P)/" | grep -vE "^\s$everywhere"; then
        echo "wheel: it does not carry those libraries" >&2
        return 1
    fi
    for library in libgvc6 libexif12 libbz2 LGPL-2.1 NOTICE; do
        ls lib/*/site-packages/fxq-*.dist-info/licenses | grep "^$library" >/dev/null
    done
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
