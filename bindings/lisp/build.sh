#!/bin/sh
# Builds the binding's C libraries for ASDF, in a copy, so that the checkout stays as it is.
# Usage: build.sh DIRECTORY SBCL
set -eu
source=$(cd "$(dirname "$0")/../.." && pwd)
target=libruntime-prof-lisp.so
mkdir -p "$1"
cd "$1"

# Two Lisps may load the system at once.
exec 9>lock
if command -v flock >/dev/null; then
    flock 9
fi

if [ -f $target ] && [ -z "$(find "$source/runtime-prof" "$source/bindings/lisp/shim" \
    -type f -newer $target)" ]; then
    exit 0
fi

rm -rf tree
mkdir tree
for entry in "$source"/* "$source"/.autotools; do
    if [ -e "$entry" ] && [ "$entry" != "$source/build" ]; then
        cp -pR "$entry" tree/
    fi
done
(
    cd tree
    [ -x configure ] || autoreconf -i
    ./configure -q --disable-dependency-tracking SBCL="$2"
    make -s clean
    make -s -j "$(getconf _NPROCESSORS_ONLN)" $target
)
# Renamed, not overwritten: another process may have the old ones mapped.
mv tree/libruntime-prof.so.1 tree/$target .
rm -rf tree
