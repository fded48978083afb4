#!/usr/bin/env bash
# Builds the core in FOLDER/PLATFORM, and runs its tests there. `tools/dev platforms` installs what
# this needs. Further arguments go to `meson test`.
# usage: run.sh FOLDER PLATFORM [ARGUMENT...]
set -euo pipefail
mkdir -p "$1"
root=$(realpath "$1")
platform=$2
shift 2
cd "$(dirname "$0")/../.."

# Debian builds Check and jansson only for Linux, so the tests compile them from its source packages.
# The lists of those go into a folder of their own, and the system's stay as they are.
fetch_sources() {
    local work=$root/apt package
    rm -rf "$work" && mkdir -p "$work/lists/partial" "$work/parts" "$work/sources"
    # shellcheck disable=SC2016
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Created-By: Packages' \
        'Origin: Debian' | sort -u >"$work/sources.list"
    local apt=(apt-get -qq "-oDir::Etc::SourceList=$work/sources.list"
        "-oDir::Etc::SourceParts=$work/parts" "-oDir::State::Lists=$work/lists"
        "-oDir::Cache=$work" "-oAPT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    (cd "$work" && "${apt[@]}" source check jansson >/dev/null)
    for package in check jansson; do mv "$work/$package"-*/ "$work/sources/$package"; done
    mv "$work/sources" "$root/sources"
    rm -rf "$work"
}

build=$root/$platform
machine=(--cross-file "tools/cross/$platform.ini")
case $platform-$(uname -m) in
simde-x86_64)
    machine=(--native-file tools/cross/simde.ini)
    # At the depth of the ordinary build, so that ccache has most objects already.
    build=$root-simde
    ;;
simde-*) machine=(--cross-file tools/cross/x86_64.ini "${machine[@]}") ;;
windows-*)
    export WINEPREFIX=$root/wine WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe=
    # Wine spells file names in the locale's encoding.
    export LC_ALL=C.UTF-8
    [ -d "$WINEPREFIX" ] || wineboot --init
    ;;
wasm-threads-*) machine=(--cross-file tools/cross/wasm.ini "${machine[@]}") ;;
esac
# Only Debian's own Node looks there, for the modules that Emscripten needs.
export EM_COMPILER_WRAPPER=ccache NODE_PATH=/usr/share/nodejs

[ -d "$root/sources" ] || fetch_sources
[ -f "$build/build.ninja" ] ||
    meson setup "$build" "${machine[@]}" -Dcore_only=true -Dwerror=true -Dtests=enabled \
        "-Dtest_sources=$root/sources"
meson compile -C "$build"
# Left to itself, Wine's server may be closing just as the next suite starts.
[ "$platform" != windows ] || { wineserver --wait && wineserver --persistent=30; }
meson test -C "$build" --print-errorlogs "$@"
