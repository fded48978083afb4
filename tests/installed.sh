#!/usr/bin/env bash
# Installs into a temporary folder, then uses that alone: by pkg-config, CMake and Meson.
# usage: installed.sh SOURCE_ROOT BUILD_ROOT
set -euo pipefail
source=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
set -E
unset LD_LIBRARY_PATH

# The log of a real install may belong to root, and `ninja uninstall` needs it.
log=$2/meson-logs/install-log.txt
[ ! -e "$log" ] || mv -f "$log" "$log.kept"
status=0
meson install -C "$2" --no-rebuild --quiet --destdir "$work/root" || status=$?
[ ! -e "$log.kept" ] || mv -f "$log.kept" "$log"
[ $status -eq 0 ] || exit $status
descriptions=$(dirname "$(find "$work/root" -name fxq.pc)")
libdir=$(dirname "$descriptions")
prefix=$work/root$(sed -n 's/^prefix=//p' "$descriptions/fxq.pc")
sed -i "s|^prefix=.*|prefix=$prefix|" "$descriptions"/*.pc
export PKG_CONFIG_PATH=$descriptions${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
cp -r "$source/tests/consumer" "$work"
cp "$source"/examples/*.c "$work/consumer"
cd "$work/consumer"

fail() { echo "$*" >&2 && exit 1; }
needs_fxq() { readelf -d "$1" | grep 'NEEDED.*\[libfxq' >/dev/null; }

# run FOLDER shared|static
run() {
    for program in server draw; do
        if needs_fxq "$1/$program"; then linked=shared; else linked=static; fi
        [ $linked = "$2" ] || fail "$1/$program is $linked, not $2"
    done
    LD_LIBRARY_PATH=$libdir "$1/server"
    LD_LIBRARY_PATH=$libdir "$1/draw" "$source/examples/fashion/model.onnx" "$1/model.svg"
    grep -q '</svg>' "$1/model.svg"
}

echo "== the command and its documents"
fxq=("$prefix/bin/fxq")
# Only under /usr is the command installed without a path to its libraries.
[ "$prefix" != "$work/root/usr" ] || fxq=(env "LD_LIBRARY_PATH=$libdir" "${fxq[@]}")
"${fxq[@]}" --man-page | cmp - "$(find "$work/root" -path '*/man1/fxq.1')"
"${fxq[@]}" --bash-completion | cmp - "$(find "$work/root" -path '*/completions/fxq.bash')"

echo "== what docs/your-device.md needs"
for folder in targets bare-metal; do diff -r "$source/examples/$folder" "$prefix/share/fxq/$folder"; done
for file in backend.py custom_{backend,kernel}.c; do
    cmp "$source/examples/$file" "$prefix/share/fxq/backends/$file"
done

echo "== sonames and exports"
for description in "$descriptions"/*.pc; do
    name=$(basename "$description" .pc)
    version=$(pkg-config --modversion "$name")
    readelf -d "$libdir/lib$name.so" | grep -F "soname: [lib$name.so.${version%%.*}]"
    shared=$(nm -D --defined-only "$libdir/lib$name.so" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }')
    static=$(nm -g --defined-only "$libdir/lib$name.a" | awk 'NF == 3 { print $3 }')
    diff <(sort <<<"$shared") <(sort <<<"$static")
    echo "$static" >>exported
done
# libfxq holds the only copy of lib/base, and the loader gives it to no other release's libraries.
for name in io dump; do
    nm -D --undefined-only "$libdir/libfxq-$name.so" | grep -F "fxqbase_error_set@FXQ_PRIVATE_$version"
    if nm --defined-only "$libdir/libfxq-$name.a" | grep -E ' (fxqbase_)?error_set$'; then
        fail "libfxq-$name has its own copy of lib/base"
    fi
done
[ -f "$descriptions/fxq-xnnpack.pc" ] || echo fxq_register_xnnpack >>exported
diff <(grep -v '^fxqbase_' exported | sort) <(grep -hoE '^FXQ_API [^(]*' "$prefix"/include/fxq/*.h | grep -oE '\w+$' | sort)

echo "== each header alone, as C99 and as C++11"
strict=(-pedantic -Wall -Wextra -Werror -fsyntax-only "-I$prefix/include")
cc -std=c99 "${strict[@]}" -x c "$prefix"/include/fxq/*.h
c++ -std=c++11 "${strict[@]}" -x c++ "$prefix"/include/fxq/*.h

echo "== pkg-config"
read -ra core < <(pkg-config --cflags --libs fxq)
while read -r name expected; do
    cc -std=c99 -pedantic -Wall -Werror "$name.c" "${core[@]}" -o "$name"
    LD_LIBRARY_PATH=$libdir "./$name" | grep -F "$expected"
done <<'TABLE'
build_graph y = 0 12
custom_backend acme gave 0 18
custom_kernel acme-neg gave 2 -3
custom_op y = -0.5 4
custom_pass = relu(%x)
TABLE
mkdir shared static
read -ra all < <(pkg-config --cflags --libs fxq-io fxq-dump)
cc -std=c99 -pedantic -Wall -Werror server.c "${core[@]}" -pthread -o shared/server
c++ draw.cpp "${all[@]}" -o shared/draw
run shared shared
read -ra core < <(pkg-config --static --cflags --libs fxq)
cc -static server.c "${core[@]}" -o static/server
# Graphviz has no static form, so here fxq's archives join the others' shared libraries.
read -ra others < <(pkg-config --print-requires-private fxq-io fxq-dump | xargs pkg-config --libs)
c++ draw.cpp "$libdir"/libfxq-{io,dump}.a "$libdir/libfxq.a" "${core[@]/#-lfxq/-lm}" "${others[@]}" \
    -o static/draw
run static static

echo "== CMake"
configure() { cmake -S . -B cmake -G Ninja "-DCMAKE_PREFIX_PATH=$prefix" "$@"; }
refused() {
    local expected=$1
    shift
    if configure "$@" >cmake.log 2>&1; then fail "CMake accepted $*"; fi
    grep -F "$expected" cmake.log
}
for kind in shared static; do
    configure "-DWANTED_VERSION=${version%.*}" "-Dfxq_USE_STATIC_LIBS=${kind/shared/}" >/dev/null
    cmake --build cmake
    run cmake $kind
done
refused "no component 'absent'" -DEXTRA_COMPONENT=absent
refused 'requested version "999"' -DEXTRA_COMPONENT= -DWANTED_VERSION=999

echo "== Meson"
meson setup meson >/dev/null
meson compile -C meson
run meson shared
if needs_fxq meson/static-server; then fail "meson/static-server is shared"; fi
meson/static-server
