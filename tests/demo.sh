#!/usr/bin/env bash
# The demo itself fails if int8 loses accuracy. This adds that the model is a good one.
# usage: demo.sh FASHION_DEMO MODEL
set -euo pipefail
data=${FXQ_FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
[ -d "$data" ] || { echo "skipped: Fashion-MNIST is not in $data"; exit 77; }
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
"$1" "$2" "$data" "$out" | tee "$out/report"
grep -qE '^int8 +9[0-9]\.' "$out/report"
grep -q '</svg>' "$out/fashion-int8.svg"
# The README's commands start from these samples.
"$FXQ" quantize "$2" --calib "$out/fashion-samples.npz" -o "$out/command.fxq"
cmp "$out/fashion-int8.fxq" "$out/command.fxq"
