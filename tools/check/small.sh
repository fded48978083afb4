#!/usr/bin/env bash
# Checks a build with one instruction set: the size of examples/run_only.c, and the error on a
# processor that lacks the set. `tools/dev small` makes the build.
# usage: small.sh BUILD_ROOT OLD_PROCESSOR
set -euo pipefail
limit=1000000
tests/run_only.sh "$1"
bytes=$(wc -c <"$1/run_only")
echo "stripped, run_only has $bytes bytes; the limit is $limit"
[ "$bytes" -lt "$limit" ]
refusal=$("qemu-$(uname -m)" -cpu "$2" "$1/run_only" tests/compat/0.1/int8.fxq 2>&1) || true
grep 'this processor has none of the instruction sets' <<<"$refusal"
