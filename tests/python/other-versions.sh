#!/bin/bash
# usage: other-versions.sh BUILD_DIR [VERSION]...
#
# Tests the binding on Debian's Python and on conda-forge's, as pip installs it into a virtual
# environment, and checks that the Pythons that it cannot serve are refused by name.
# PYTHONS names a folder in which to keep the downloads.
set -euo pipefail

SOURCE=$(cd "$(dirname "$0")/../.." && pwd)
BUILD=$(cd "${1:?give the build folder}" && pwd)
export SOURCE BUILD PYTHONDONTWRITEBYTECODE=1
shift
(($#)) || set -- debian 3.12 3.13 3.14 3.15 3.10 3.14t

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
pythons=${PYTHONS:-$work/pythons}

# Makes the virtual environment $work/VERSION.
prepare() {
    local python=$pythons/$1/bin/python package="python=$1"
    case $1 in
    debian) python=/usr/bin/python3 ;;
    *t) package="python=${1%t}.*=*_cp${1/./}" ;;
    3.1[3-9]) package="python=$1.*=*_cp${1/./}" ;;
    esac
    [[ -x $python ]] || micromamba create -q -y -p "$pythons/$1" -c conda-forge "$package"
    "$python" -m venv "$work/$1"
}

install() {
    "$work/$1/bin/python" -m pip install -q --no-index "$SOURCE/bindings/python"
}

expect() {
    grep -q "$1" "$work/log" || { echo "expected \"$1\", saw:" && cat "$work/log" && exit 1; }
}

test_supported() {
    install "$1"
    for test in "$SOURCE"/tests/python/test_*.py; do
        CI=true PYTHONPATH=$SOURCE/tests "$work/$1/bin/python" "$test"
    done
}

test_refused() {
    install "$1" >"$work/log" 2>&1 && echo "pip accepted Python $1" && exit 1
    expect "runtime_prof needs .* CPython ${1%t}"
    "$BUILD/rtprof" run -- "$work/$1/bin/python" -c 'print(sum(range(10**7)))' >"$work/log" 2>&1
    expect 49999995000000
    expect "Python ${1%t}"
}

for version; do
    echo "== Python $version"
    prepare "$version"
    case $version in
    3.10 | *t) test_refused "$version" ;;
    *) test_supported "$version" ;;
    esac
done
