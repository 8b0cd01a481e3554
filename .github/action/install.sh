#!/bin/bash
# Puts tfshim on the PATH of the job's later steps.
set -euo pipefail

folder="$RUNNER_TEMP/tfshim"
mkdir -p "$folder/bin"

download() {
    local archive
    archive="tfshim-${REF#v}-linux-$(uname -m)"
    cd "$folder"
    for file in "$archive.tar.gz" SHA256SUMS; do
        curl --fail --silent --show-error --location --retry 3 --output "$file" \
            "$GITHUB_SERVER_URL/$REPOSITORY/releases/download/$REF/$file"
    done
    sha256sum --check --ignore-missing --quiet SHA256SUMS
    tar -xzf "$archive.tar.gz" -C bin --strip-components=1 "$archive/tfshim"
}

if [ -n "$BINARY" ]; then
    cp --remove-destination -- "$BINARY" "$folder/bin/tfshim"
elif [ -x "$folder/bin/tfshim" ]; then
    echo "An earlier step has installed tfshim."
elif [[ "$REF" =~ ^v[0-9]+\.[0-9]+\.[0-9]+$ && "$(uname -s)" = Linux ]]; then
    download
else
    cd "$GITHUB_ACTION_PATH"
    cargo install --locked --path shim --root "$folder"
fi
echo "$folder/bin" >>"$GITHUB_PATH"
