#!/usr/bin/env bash
# Installs into a temporary folder, then builds and runs the examples against that alone.
# usage: installed.sh SOURCE_ROOT BUILD_ROOT
set -euo pipefail
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
meson install -C "$2" --no-rebuild --quiet --destdir "$root"
descriptions=$(dirname "$(find "$root" -name fxq.pc)")
answer=$(PKG_CONFIG_PATH=$descriptions PKG_CONFIG_SYSROOT_DIR=$root \
    PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1 pkg-config --cflags --libs fxq)
read -ra flags <<<"$answer"

while read -r name expected; do
    cc -std=c99 -Wall -Werror "$1/examples/$name.c" "${flags[@]}" -o "$root/$name"
    LD_LIBRARY_PATH=$descriptions/.. "$root/$name" | tee "$root/output"
    grep -qF "$expected" "$root/output"
done <<'TABLE'
build_graph y = 0 12
custom_op y = -0.5 4
custom_pass = relu(%x)
TABLE
