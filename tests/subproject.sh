#!/usr/bin/env bash
# Builds a program with fxq's core as a Meson subproject, where no third-party package can be found.
# usage: subproject.sh SOURCE_ROOT
set -euo pipefail
[ -n "${FXQ_SWEEP:-}" ] || { echo "skipped: this compiles the core again; tools/dev sweep runs it" && exit 77; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$1"/tests/consumer/* "$1/examples/server.c" "$work"
mkdir "$work/subprojects"
ln -s "$1" "$work/subprojects/fxq"
cat >"$work/subprojects/fxq.wrap" <<'TEXT'
[wrap-file]
directory = fxq

[provide]
dependency_names = fxq, fxq-io, fxq-dump
TEXT
cd "$work"

PKG_CONFIG=false CMAKE=false meson setup core --force-fallback-for=fxq -Dfxq:core_only=true \
    -Dfxq:werror=true -Ddebug=false
ninja -C core server
core/server

# The other libraries are only configured: installed.sh links them, and compiling takes long.
meson setup whole --force-fallback-for=fxq >/dev/null
ninja -C whole -t commands draw | grep -c 'subprojects/fxq/lib/libfxq-dump\.so'
