#!/bin/bash
# Sourced by sanitizers.sh and ports.sh: builds the C tests in another way, and runs them.

source_folder=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
build_folder=$(realpath "${1:?Usage: $0 BUILD_FOLDER [VARIANT]...}")
chosen=("${@:2}")
failures=0

# Usage: wanted VARIANT
wanted() {
    ((${#chosen[@]} == 0)) || [[ " ${chosen[*]} " == *" $1 "* ]]
}

# Usage: configure VARIANT [OPTION]...  Leaves the shell in the variant's folder.
configure() {
    echo "== $1"
    mkdir -p "$build_folder/variants/$1" && cd "$build_folder/variants/$1" || exit
    [[ -f Makefile ]] || "$source_folder/configure" -q "${@:2}" || exit
}

# Usage: c_tests PATTERN  Prints the compiled tests whose paths match it, and ONLY_TESTS if set.
c_tests() {
    # shellcheck disable=SC2016
    make -s --eval 'print-tests: ; @echo $(filter $(check_PROGRAMS),$(TESTS))' print-tests |
        tr ' ' '\n' | grep -E "^tests/($1)" | grep -E "${ONLY_TESTS:-.}"
}

# Usage: build TARGET...
build() {
    make -s -j"${JOBS:-$(nproc)}" V=0 "$@" >make.log 2>&1 || {
        grep -v '^  [A-Z]' make.log
        exit 1
    }
}

# Usage: run_test [RUNNER]... PROGRAM  A sanitizer writes to report.*, since our
# threads have no standard error.
run_test() {
    local log=${*: -1}.log
    rm -f report.*
    if SOURCE=$source_folder BUILD=$PWD timeout -s KILL 900 "$@" >"$log" 2>&1 &&
        ! grep -qsE 'ERROR|CHECK failed|runtime error|ThreadSanitizer' report.*; then
        echo "PASS: ${*: -1} ($(grep -c '^ok' "$log") ok, $(grep -c '^skipped' "$log") skipped)"
    else
        echo "FAIL: $*"
        cat "$log" report.* 2>/dev/null | grep -v '^ok' | head -n 200
        failures=$((failures + 1))
    fi
}

# Usage: run_c_tests PATTERN [RUNNER]...
run_c_tests() {
    local tests test
    mapfile -t tests < <(c_tests "$1")
    build "${tests[@]}"
    for test in "${tests[@]}"; do
        run_test "${@:2}" "$test"
    done
}
