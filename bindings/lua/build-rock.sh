#!/bin/sh
# Builds the module for LuaRocks, with a copy of the library to lie beside it.
# Usage: build-rock.sh LUA_INCLUDE_FOLDER DESTINATION
set -eu

source=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

test -x "$source/configure" || autoreconf -i "$source"
(
    cd "$work"
    "$source/configure" -q --disable-dependency-tracking --with-lua LUA_CFLAGS="-I$1"
    make -s lua/5.4/runtime_prof.so
)
mkdir -p "$2"
cp "$work/lua/5.4/runtime_prof.so" "$work/libruntime-prof.so.1" "$2"
