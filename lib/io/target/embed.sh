#!/bin/sh
# Prints C that holds the example targets, so that their names work without an installed file.
# usage: embed.sh FILE...
set -eu
echo '#include "io/target/words.h"'
echo 'const example_target example_targets[] = {'
for file; do
    echo "    {\"${file##*/}\", (const char[]){"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo '    0}},'
done
echo '    {0},'
echo '};'
