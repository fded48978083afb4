#!/bin/sh
# Prints each symbol that the archive defines, and the name under which libfxq exports it.
# Symbols that instrumentation adds start with an underscore, and keep their names.
# usage: private_names.sh NM ARCHIVE
set -eu
symbols=$("$1" -g --defined-only "$2")
echo "$symbols" | awk 'NF == 3 && $3 ~ /^[a-z]/ { print $3, "fxqbase_" $3 }'
