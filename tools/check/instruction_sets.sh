#!/usr/bin/env bash
# Runs the kernel tests on the instruction sets that an x86-64 machine with AVX2 may lack.
#   vnni  AVX-512 VNNI and AVX-VNNI, through SIMDe. Needs libsimde-dev.
#   neon  Arm NEON, under QEMU. Needs Debian, gcc-aarch64-linux-gnu and qemu-user.
# usage: instruction_sets.sh [vnni] [neon]
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$PWD/.cache/instruction-sets
mkdir -p "$work"

# build NAME MESON_OPTIONS...: libfxq's parts, as static libraries.
build() {
    local folder=$work/$1
    shift
    [ -f "$folder/build.ninja" ] || meson setup "$folder" -Dcore_only=true -Dwerror=true "$@" >/dev/null
    ninja -C "$folder" --quiet
}

# link NAME COMPILER FLAGS...: the suite that compares each kernel with its op's eval.
link() {
    local folder=$work/$1 compiler=$2
    shift 2
    "$compiler" -O1 -D_GNU_SOURCE "-DFXQ_SOURCE_ROOT=\"$PWD\"" -Iinclude -Ilib -Itests \
        tests/lower/test_backends.c tests/support/{data,main,models}.c -o "$folder/test" \
        -Wl,--start-group "$folder"/lib/libfxq-*.a -Wl,--end-group "$@" -lm -pthread
}

vnni() {
    build vnni -Dc_args=-DFXQ_EMULATE_SIMD
    # shellcheck disable=SC2046
    link vnni cc $(pkg-config --cflags --libs check)
    CK_DEFAULT_TIMEOUT=600 "$work/vnni/test"
}

# Unpacks Check for Arm into the work folder, and leaves the system's packages alone.
fetch_check() {
    local apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64
        "-oDir::State::Lists=$work/lists" "-oDir::Cache=$work/lists" -oAPT::Sandbox::User="$(id -un)")
    mkdir -p "$work/lists/partial"
    "${apt[@]}" update
    (cd "$work" && "${apt[@]}" download check libsubunit-dev)
    for package in "$work"/*_arm64.deb; do dpkg -x "$package" "$work/check"; done
}

neon() {
    [ -d "$work/check" ] || fetch_check
    cat >"$work/arm.ini" <<'TEXT'
[binaries]
c = 'aarch64-linux-gnu-gcc'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
TEXT
    build neon --cross-file "$work/arm.ini"
    link neon aarch64-linux-gnu-gcc -static "-I$work/check/usr/include" \
        "-L$work/check/usr/lib/aarch64-linux-gnu" -lcheck_pic -lsubunit
    CK_DEFAULT_TIMEOUT=600 qemu-aarch64 -cpu max "$work/neon/test"
}

[ $# -gt 0 ] || set -- vnni neon
for set in "$@"; do
    case $set in
    vnni | neon) "$set" ;;
    *) echo "usage: $0 [vnni] [neon]" >&2 && exit 2 ;;
    esac
done
