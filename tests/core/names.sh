#!/usr/bin/env bash
# The WebAssembly library defines no name that a program might also use.
# usage: names.sh LIBRARY
set -euo pipefail
names=$(llvm-nm-14 -g --defined-only "$1" | awk 'NF == 3 { print $3 }')
grep -qx fxq_run <<<"$names"
! grep -vE '^fxq(base)?_' <<<"$names"
