#!/usr/bin/env bash
# Checks what the Windows library needs and exports, and that no wide vector move needs alignment.
# usage: dll.sh OBJDUMP DLL SOURCE_ROOT
set -euo pipefail
tables=$("$1" -p "$2")
needed=$(awk '/DLL Name:/ { print tolower($3) }' <<<"$tables")
grep -qx kernel32.dll <<<"$needed"
if grep -vxE '(kernel32|advapi32|msvcrt|api-ms-win-crt-.*)\.dll' <<<"$needed"; then
    echo "those do not come with Windows" && exit 1
fi
diff <(sed -n '/Ordinal\/Name Pointer\] Table/,/^$/s/.*[0-9]\] //p' <<<"$tables" | grep -v ^fxqbase_ | sort) \
    <(grep -hoE '^FXQ_API [^(]*' "$3"/include/fxq/*.h --exclude={io,config,data,dump,xnnpack}.h |
        grep -oE '\w+$' | sort)
if "$1" -d --no-show-raw-insn "$2" | grep -E 'vmov(ap|dqa).*\(%r[sb]p' | grep '[yz]mm'; then
    echo "the stack is not aligned for those" && exit 1
fi
