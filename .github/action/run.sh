#!/bin/bash
# Becomes tfshim, with the action's command and options as its words.
set -euo pipefail

# Sets `words`. Quotes and backslashes mean what they do to a shell, and nothing is expanded.
split() {
    local rest=$2 word="" quote="" is_in_word="" character
    words=()
    while [ -n "$rest" ]; do
        character=${rest:0:1} rest=${rest:1}
        case $quote:$character:${rest:0:1} in
        :\\:$'\n' | \":\\:$'\n') rest=${rest:1} ;;
        :\\:? | \":\\:[\"\\\$\`]) word+=${rest:0:1} rest=${rest:1} is_in_word=1 ;;
        :[\"\']:*) quote=$character is_in_word=1 ;;
        \":\":* | \':\':*) quote="" ;;
        :[[:space:]]:*)
            if [ -n "$is_in_word" ]; then words+=("$word"); fi
            word="" is_in_word=""
            ;;
        *) word+=$character is_in_word=1 ;;
        esac
    done
    if [ -n "$quote" ]; then
        echo "tfshim: the input \`$1\` has a quote that is not closed" >&2
        exit 2
    fi
    if [ -n "$is_in_word" ]; then words+=("$word"); fi
}

lines=$(printf '%s\n' "$TRACED_COMMAND" | grep -c '[^[:space:]\\][[:space:]]*$' || true)
if [ "$lines" != 1 ]; then
    echo "tfshim: the input \`command\` must be one command; put several in a script" >&2
    exit 2
fi
split options "$TRACED_OPTIONS"
arguments=(run "${words[@]}" --)
split command "$TRACED_COMMAND"
arguments+=("${words[@]}")
unset TRACED_COMMAND TRACED_OPTIONS

export TFSHIM_HOME="${TFSHIM_HOME:-$RUNNER_TEMP/tfshim/home}"
{
    echo "home=$(realpath -m -- "$TFSHIM_HOME")"
    echo "earlier=$(tfshim runs 2>/dev/null | awk 'NR == 2 { print $1 }')"
} >>"$GITHUB_OUTPUT"
exec tfshim "${arguments[@]}"
