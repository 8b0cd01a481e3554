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

# What --protect kept holds secrets, and whoever can read the workflow's runs can read the artifact.
for kept in "$TFSHIM_HOME/protected/$run"-*.results; do
    [ -f "$kept" ] || continue
    if [[ $(sed -n '2{p;q}' "$kept") == *'"key":"'* ]]; then
        cat "$kept" >>"$folder/protected.results"
    else
        echo "::warning::The apply's results are not in the artifact, because TFSHIM_PROTECT_KEY was not set."
    fi
done
if [ -f "$folder/protected.results" ]; then
    echo "::notice::The artifact has the apply's results. Run: tfshim recover protected.results --write"
fi
{
    echo "run=$run"
    echo "folder=$folder"
    echo "page=$folder/timeline.html"
    echo "json=$folder/report.json"
} >>"$GITHUB_OUTPUT"
