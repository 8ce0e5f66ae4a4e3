#!/bin/sh
# Installs the pinned npm tools in BUILD_DIR/node, unless they are there already.
set -eu
here=$(dirname "$0")
tools=${1:?usage: install-tools.sh BUILD_DIR}/node
cmp -s "$here/package-lock.json" "$tools/installed.json" && exit 0
mkdir -p "$tools"
cp -f "$here/package.json" "$here/package-lock.json" "$tools"
(cd "$tools" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
cp -f "$here/package-lock.json" "$tools/installed.json"
