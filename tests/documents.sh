#!/usr/bin/env bash
# The man page, the bash completion and what earlier releases had, against each command's --help;
# and the manual's links.
# usage: documents.sh FXQ
set -euo pipefail
fxq=$1
status=0

same() {
    [ "$2" = "$3" ] || { printf '%s: expected\n%s\nbut got\n%s\n' "$1" "$2" "$3"; status=1; }
}

source <("$fxq" --bash-completion)

# offers WORD...: what Tab gives for the last word, in order, or "paths" if bash is left to do it.
offers() {
    local COMP_WORDS=(fxq "$@") COMP_CWORD=$# COMPREPLY falls_back=true
    compopt() { falls_back=false; }
    _fxq fxq "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    if $falls_back; then echo paths; else echo "${COMPREPLY[*]}"; fi
}

same "a command" "calibrate compare" "$(offers c)"
same "a model" paths "$(offers run '')"
same "a model after a switch" paths "$(offers quantize --dynamic '')"
same "a file" paths "$(offers quantize m.onnx --calib '')"
same "a file after -o" paths "$(offers dump m.onnx -o '')"
same "a number" "" "$(offers run m.onnx --threads '')"
same "a choice" "mse" "$(offers quantize m.onnx --method ms)"
same "a choice after =" "percentile" "$(offers quantize m.onnx --method = p)"
same "a list's next choice" "gelu,softmax" "$(offers quantize m.onnx --exclude gelu,s)"
same "a negation" "--no-smooth" "$(offers quantize --no-sm)"
same "another command's option" "" "$(offers run --calib)"

page=$("$fxq" --man-page | groff -man -ww -Tutf8 -P-cbou -rLL=500n 2>&1)
same "groff's warnings" "" "$(grep -E '^(troff|an-old|an\.tmac):' <<<"$page" || true)"
common=$(sed -n '/^OPTIONS OF EVERY/,/^ENVIRONMENT/p' <<<"$page")

flags_at() { sed -nE "s/^ {$1}(-o, )?(--[a-z0-9-]+).*/\\2/p" | grep -v '^--no-$' | sort | xargs; }

commands=$("$fxq" --help | sed -nE 's/^  ([a-z]+) .*/\1/p' | xargs)
same "the commands" "$commands" "$(offers '' | sed -E 's/--[a-z-]+ //g')"
for command in $commands; do
    flags=$("$fxq" "$command" --help | flags_at 2)
    same "the completion of $command" "$flags" \
        "$(offers "$command" -- | tr ' ' '\n' | grep -vx -- --help | sort | xargs)"
    own=$(sed -nE "/^   fxq $command\$/,/^(   fxq|[A-Z])/p" <<<"$page")
    same "the man page of $command" "$flags" "$(printf '%s\n' "$own" "$common" | flags_at 7)"
done

for pass in $("$fxq" opt --list | awk '{ print $1 }'); do
    same "the rows for $pass in docs/rewriting.md" 1 \
        "$(grep -cE "^\| [^|]*\`$pass\`" "$(dirname "$0")/../docs/rewriting.md" || true)"
done

while read -r command words; do
    if [ "$command" = passes ]; then
        now=$("$fxq" opt --list | awk '{ print $1 }')
    else
        now=$("$fxq" "$command" --help | flags_at 2 | tr ' ' '\n')
    fi
    same "what $command has lost" "" "$(comm -13 <(sort <<<"$now") <(tr ' ' '\n' <<<"$words" | sort))"
done <"$(dirname "$0")/compat/command.txt"

"$(dirname "$0")/links.py" || status=1
exit $status
