#!/usr/bin/env bash
# Runs the kernel tests on the instruction sets that this machine may lack. `tools/dev
# instruction-sets` installs what this needs, and builds BUILD_ROOT.
#   x86_64   every x86 set, with AVX-512 and VNNI through SIMDe
#   aarch64  NEON and i8mm
# The other architecture is cross-compiled and run under QEMU, which needs Debian's packages.
# usage: instruction_sets.sh BUILD_ROOT [x86_64] [aarch64]
set -euo pipefail
usage() { echo "usage: $0 BUILD_ROOT [x86_64] [aarch64]" >&2 && exit 2; }
[ -f "${1:-}/build.ninja" ] || usage
native=$(realpath "$1")
shift
cd "$(dirname "$0")/../.."
host=$(uname -m)

# Unpacks the other architecture's Check into $work, and leaves the system's packages alone.
fetch_check() {
    local apt=(apt-get -qq "-oAPT::Architecture=$1" "-oAPT::Architectures=$1"
        "-oDir::State::Lists=$work/apt" "-oDir::Cache=$work/apt" "-oAPT::Sandbox::User=$(id -un)")
    rm -rf "$work/apt"
    mkdir -p "$work/apt/partial"
    "${apt[@]}" update || echo "some package lists could not be updated" >&2
    (cd "$work/apt" && "${apt[@]}" download check libsubunit-dev)
    for package in "$work"/apt/*.deb; do dpkg -x "$package" "$work/apt/check"; done
    mv "$work/apt/check" "$work/check"
    rm -rf "$work/apt"
}

configure() {
    [ -f "$work/build/build.ninja" ] ||
        meson setup "$work/build" -Dcore_only=true -Dwerror=true "${options[@]}" "$@" >/dev/null
    ninja -C "$work/build" build.ninja >"$work/log" || { cat "$work/log" && return 1; }
}

# Each of the next two sets `parts`, `compiler`, `check` and `runner`.

cross_compile() {
    local triple=$architecture-linux-gnu
    [ -d "$work/check" ] || fetch_check "$debian_name"
    cat >"$work/cross.ini" <<TEXT
[binaries]
c = '$triple-gcc'
ar = '$triple-ar'
strip = '$triple-strip'

[host_machine]
system = 'linux'
cpu_family = '$architecture'
cpu = '$architecture'
endian = 'little'
TEXT
    configure --cross-file "$work/cross.ini"
    ninja -C "$work/build" --quiet
    parts=("$work"/build/lib/libfxq-*.a "$work"/build/lib/kernels/simd/libfxq-*.a)
    compiler=("$triple-gcc" -static)
    # QEMU 7.2 reads all 32 bytes of a masked load, and so would touch the tests' guard pages.
    [ "$architecture" != x86_64 ] || compiler+=(-DGUARD_GAP=32)
    check=("-I$work/check/usr/include" "-L$work/check/usr/lib/$triple" -lcheck_pic -lsubunit)
    runner=("qemu-$architecture" -cpu max)
}

# Emulation changes only the wide kernels and the detection of features, so the rest is reused.
compile_natively() {
    configure
    local part
    parts=()
    for part in $(ninja -C "$work/build" -t targets all | grep -oE '^lib/(kernels/simd/)?libfxq-\w+\.a:' | tr -d :); do
        if [[ $architecture = x86_64 && $part =~ avx512|vnni ]]; then
            parts+=("$work/build/$part") && echo "$part"
        else
            parts+=("$native/$part")
        fi
    done >"$work/targets"
    xargs -r ninja -C "$work/build" --quiet <"$work/targets"
    compiler=(cc -DFXQ_EMULATE_SIMD "$(find lib/base -name cpu.c)")
    read -ra check < <(pkg-config --cflags --libs check)
    runner=()
}

# run NAME SOURCE...
run() {
    local program=$work/$1
    shift
    "${compiler[@]}" -O1 -ffp-contract=off -D_GNU_SOURCE "-DFXQ_SOURCE_ROOT=\"$PWD\"" -Iinclude \
        -Ilib -Itests "$@" -o "$program" -Wl,--start-group "${parts[@]}" -Wl,--end-group \
        "${check[@]}" -lm -pthread
    "${runner[@]}" "$program"
}

test_architecture() {
    architecture=$1
    case $architecture in
    x86_64) debian_name=amd64 options=(-Dc_args=-DFXQ_EMULATE_SIMD) ;;
    aarch64) debian_name=arm64 options=() ;;
    *) usage ;;
    esac
    work=$native/instruction-sets/$architecture
    mkdir -p "$work"
    if [ "$architecture" = "$host" ]; then compile_natively; else cross_compile; fi
    run every-set tools/check/every_set.c
    for suite in lower/test_{attention,backends,digests,elementwise,float_layers,lines,moves}; do
        run "${suite#*/}" "tests/$suite.c" tests/support/{data,main,models}.c
    done
}

if [ $# -eq 0 ]; then
    set -- x86_64
    # An Arm machine has run its own kernels in the ordinary tests.
    [ "$host" = aarch64 ] || set -- x86_64 aarch64
fi
# Side by side, since the tests of each keep only one core busy.
jobs=()
for architecture in "$@"; do
    (test_architecture "$architecture" 2>&1 | sed -u "s/^/$architecture: /") &
    jobs+=($!)
done
status=0
for job in "${jobs[@]}"; do wait "$job" || status=1; done
exit $status
