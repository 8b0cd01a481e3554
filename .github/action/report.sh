#!/bin/bash
# Writes the reports of the run that the action made, also if that was killed or is still going on.
set -euo pipefail

run=$(tfshim runs 2>/dev/null | awk 'NR == 2 { print $1 }')
if [ "$run" = "$EARLIER_RUN" ]; then
    echo "tfshim started no run, so there is no report."
    exit 0
fi
folder="$RUNNER_TEMP/tfshim/reports/$run"
mkdir -p "$folder"

# A report that cannot be written must not fail a job whose command succeeded.
report() {
    tfshim report "$run" "$@" || echo "::warning::tfshim could not write a report"
}

report --format markdown >>"$GITHUB_STEP_SUMMARY"
report --output "$folder/timeline.html"
report --output "$folder/report.json"
{
    echo "run=$run"
    echo "folder=$folder"
    echo "page=$folder/timeline.html"
    echo "json=$folder/report.json"
} >>"$GITHUB_OUTPUT"
