#!/bin/bash
# Becomes tfshim, with the action's command and options as its words.
set -euo pipefail

# Sets `words`. xargs reads quotes as a shell does, and expands nothing.
split() {
    local file
    file=$(mktemp)
    if ! printf '%s' "$2" | xargs -r printf '%s\0' >"$file"; then
        echo "tfshim: the input \`$1\` has a quote that is not closed" >&2
        exit 2
    fi
    words=()
    while IFS= read -r -d '' word; do words+=("$word"); done <"$file"
    rm "$file"
}

lines=$(printf '%s\n' "$TRACED_COMMAND" | grep -c '[^[:space:]\\][[:space:]]*$' || true)
if [ "$lines" != 1 ]; then
    echo "tfshim: the input \`command\` must be one command; put several in a script" >&2
    exit 2
fi
split options "$TRACED_OPTIONS"
arguments=(run "${words[@]}" --)
split command "${TRACED_COMMAND//$'\\\n'/ }"
arguments+=("${words[@]}")
unset TRACED_COMMAND TRACED_OPTIONS

export TFSHIM_HOME="${TFSHIM_HOME:-$RUNNER_TEMP/tfshim/home}"
{
    echo "home=$(realpath -m -- "$TFSHIM_HOME")"
    echo "earlier=$(tfshim runs 2>/dev/null | awk 'NR == 2 { print $1 }')"
} >>"$GITHUB_OUTPUT"
exec tfshim "${arguments[@]}"
