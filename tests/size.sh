#!/usr/bin/env bash
# The stripped core library stays small enough to embed.
# usage: size.sh LIBFXQ
set -euo pipefail
limit=2500000
stripped=$(mktemp)
trap 'rm -f "$stripped"' EXIT
strip -o "$stripped" "$1"
bytes=$(wc -c <"$stripped")
echo "stripped, libfxq has $bytes bytes; the limit is $limit"
[ "$bytes" -lt "$limit" ]
