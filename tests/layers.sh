#!/usr/bin/env bash
# Checks that includes point one way, that packed layouts stay private, and what libfxq needs and exports.
# usage: layers.sh SOURCE_ROOT LIBFXQ CORE_ARCHIVE...
set -euo pipefail
library=$(realpath "$2")
mapfile -t archives < <(realpath "${@:3}")
cd "$1"
status=0

complain() {
    [ -z "$2" ] || { printf '%s:\n%s\n' "$1" "$2"; status=1; }
}

while read -r folder allowed; do
    [ -d "$folder" ] || complain "no such folder" "$folder"
    complain "$folder may include only $allowed" \
        "$(grep -rnE '^#include "[^"]*/' "$folder" | grep -vE "#include \"(${allowed// /|})/" || true)"
done <<'TABLE'
lib/base    base
lib/ir      base ir
lib/ops     base ir ops
lib/pass    base ir ops pass
lib/quant   base ir ops pass quant
lib/kernels base kernels
lib/exec    base ir ops exec
lib/lower   base ir ops pass kernels exec lower
lib/flow    base ir ops pass quant exec lower flow
lib/io      base io
lib/emit    base ir ops kernels exec lower emit
lib/dump    base dump
lib/xnnpack nothing
include     nothing
tools       nothing
examples    nothing
TABLE

# Processors' and compilers' headers and macros are no system's.
portable=$(find lib/{base,ir,ops,pass,quant,kernels,exec,lower,flow} -name '*.[ch]' -not -path 'lib/base/os/*')
standard='assert|errno|float|inttypes|limits|math|std(align|arg|atomic|bool|def|int|io|lib)|string'
complain "only lib/base/os may include a system's header" \
    "$(xargs grep -nE '^# *include *(<|"base/os/\w+/)' <<<"$portable" |
        grep -vE "<($standard|fxq/\w+|simde/.*|\w+intrin|arm_neon|wasm_simd128)\.h>" || true)"
complain "only lib/base/os may ask which system it is" \
    "$(xargs grep -nE '\b(_WIN(32|64)|_MSC_VER|_UCRT|_POSIX_\w+|__(MINGW\w+|CYGWIN|APPLE|MACH|ELF|EMSCRIPTEN\w*|ANDROID|GLIBC|linux|unix|wasi|\w+BSD)__)\b' \
        <<<"$portable" || true)"
complain "only lib/base/os may open a file or start a program" \
    "$(xargs grep -nE '(^|[^_.>[:alnum:]])(fopen|freopen|tmpfile|remove|rename|system|getenv|aligned_alloc)\(' <<<"$portable" || true)"

complain "only libfxq may name the members of the context" \
    "$(grep -rnE '\bctx->' lib/io lib/dump lib/xnnpack lib/emit --exclude=runtime.c || true)"

# Passes ask an op's layer descriptor. Only the targets' tables and the names that users type list ops.
complain "a pass names a layer op" \
    "$(grep -rnE 'op_(fused_|q)?(conv|linear)|[^a-z_](fused_|q)?(conv|linear)\w*\(|"(fused_|q)?(conv|linear)\w*"' \
        lib/quant lib/flow --exclude=targets.c | grep -vE 'conver[st]|rules\.c:[0-9]+: +\{"|: +/?\* |:/\* ' || true)"
# rules.c matches the names that users type against nodes' paths.
complain "an op or a constant is told by its spelling" \
    "$(grep -rnE 'str(r?chr|str|ncmp)\([^,]*(op->name|->target|->scope)' lib/quant lib/flow --exclude=rules.c || true)"

# Only lib/kernels knows tile shapes and packed layouts. The rest use its top-level headers, which
# must not pass those on.
outside=$(find lib tools python examples include -name '*.[ch]' -not -path 'lib/kernels/*')
complain "only lib/kernels may include the headers in its folders" \
    "$(xargs grep -nE '^#include "kernels/[^"]*/' lib/kernels/*.h <<<"$outside" || true)"
layouts='\b(GEMM|WINOGRAD|DEPTHWISE|TILE)_[A-Z_]+\b|\b(CODES_PER_WORD|pack_floats)\b|[.>]opaque\b'
complain "only lib/kernels may know a packed layout" \
    "$(xargs grep -nE "$layouts" <<<"$outside" || true)"

# Only lib/ops/operand.c knows where an operand's scale and zero point lie among a call's arguments.
complain "an enum or a macro gives the position of a scale or a zero point" \
    "$(grep -rnE '(^ +|[{,] )([A-Z]+_)*(SCALE|ZERO_POINT|[XYAB]_ZERO)( = [^,]+)?(,| \})|(\[|, |\+ )([A-Z]+_)*(SCALE|ZERO_POINT)(\]|\))' \
        lib include tools --include='*.[ch]' | grep -vE 'PARAM_|RESULT_SCALE|CHOSEN_ZERO_POINT|ATTENTION_SCALE' || true)"
complain "a scale or a zero point is found without the accessor" \
    "$(grep -rnE '_(arg|index)\([^()]*"(\w+_)?(scale|zero_point)"|PARAM_((RESULT_)?SCALE|ZERO_POINT)' lib |
        grep -vE '^lib/(ops/operand|ir/op/(op\.h|custom_op\.c))|SCALE_PARAMS\(' || true)"

complain "a folder has over 12 C files" \
    "$(find lib/{base,ir,quant,flow} -name '*.c' -printf '%h\n' | sort | uniq -c | awk '$1 > 12')"

# Prints "USER DEFINER" for each symbol that one object file of quant/ or flow/ takes from another.
uses() {
    nm -A "${archives[@]}" | awk '
        { file = $1; sub(/:[0-9a-f]*$/, "", file); sub(/.*[:\/]/, "", file) }
        file !~ /^(quant|flow)_/ { next }
        $2 == "U" { wanted[file " " $3] }
        $2 ~ /^[TRD]$/ { home[$3] = file }
        END { for (key in wanted) { split(key, part, " "); if (part[2] in home) print part[1], home[part[2]] } }'
}
pairs=$(uses)
[ -n "$pairs" ] || complain "no objects of quant/ or flow/" "${archives[*]}"
complain "files of quant/ and flow/ call each other in a circle" "$(tsort <<<"$pairs" 2>&1 >/dev/null || true)"

if [[ $library == *.so* ]]; then
    complain "libfxq needs more than libc, libm and pthreads" \
        "$(readelf -d "$library" | grep NEEDED | grep -vE '\[(lib(c|m|pthread|asan|ubsan)\.|ld-linux)' || true)"
    declared=$(grep -hoE '^FXQ_API [^(]*' include/fxq/*.h --exclude={io,config,data,dump,xnnpack}.h | grep -oE '\w+$' | sort)
    exported=$(nm -D --defined-only "$library" | awk '$2 != "A" && $3 !~ /^fxqbase_.*@FXQ_PRIVATE_/ { sub(/@.*/, "", $3); print $3 }' | sort)
    complain "the exports are not the public headers' functions" \
        "$(printf '%s\n' "$declared" "$exported" | sort | uniq -u)"
fi
exit $status
