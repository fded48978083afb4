#!/usr/bin/env bash
# Links examples/run_only.c statically, and checks that it runs and holds no quantizer.
# The stripped program is left in BUILD_ROOT/run_only.
# usage: run_only.sh BUILD_ROOT
set -euo pipefail
root=$(dirname "$0")/..
program=$1/run_only
${CC:-cc} -O2 -I"$root/include" "$root/examples/run_only.c" "$1/lib/libfxq.a" -Wl,--gc-sections \
    -lm -pthread -o "$program"
symbols=$(nm "$program")
grep -w fxq_compile <<<"$symbols"
if grep -wE 'fxq_(run_passes|prepare|convert|calibrate|quantize|save)|policy_init' <<<"$symbols"; then
    echo "a program that only runs models should not hold those" >&2
    exit 1
fi
strip "$program"
for model in "$root"/tests/compat/0.1/{float,int8}.fxq; do
    "$program" "$model" | grep -E ': f32\[[0-9, ]+\]$'
done
