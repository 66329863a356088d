#!/usr/bin/env bash
# Names, fetches and checks the binary that a release has for these sources, on this runner.
#   binary.sh name            prints the name of the release's file
#   binary.sh fetch FOLDER    puts it there as dbt-idem, or does nothing if the release has no such file
set -euo pipefail
cd "$(dirname "$0")/.."

# A hash of the sources is in the name, so a revision never gets the binary of another.
sources=$(find Cargo.* src transforms -type f -exec git hash-object --no-filters {} + | LC_ALL=C sort | git hash-object --stdin)
name="dbt-idem-${sources:0:16}-$RUNNER_OS-$RUNNER_ARCH"
if [ "$1" = name ]; then
    echo "$name"
    exit
fi

version=$(sed -n 's/^version = "\(.*\)".*/\1/p' Cargo.toml | head -n 1)
release="$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/v$version"
get() { curl --fail --silent --location --retry 2 --max-time 120 "$release/$1"; }
expected=$(get SHA256SUMS | awk -v name="$name" '$2 == name { print $1 }') || expected=
mkdir -p "$2"
if [ -z "$expected" ] || ! get "$name" > "$2/download"; then
    echo "No release has a binary for this revision and runner, so it is built."
    exit
fi
actual=$({ sha256sum || shasum -a 256; } < "$2/download" 2> /dev/null)
if [ "${actual%% *}" != "$expected" ]; then
    rm "$2/download"
    echo "::error::$name does not match its checksum in the release v$version"
    exit 1
fi
chmod +x "$2/download"
mv "$2/download" "$2/dbt-idem$([ "$RUNNER_OS" != Windows ] || echo .exe)"
