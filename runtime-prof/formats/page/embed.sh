#!/bin/sh
# Joins the page's sources into one file and prints it as the elements of a C array.
# Usage: embed.sh PAGE.html STYLE.css SCRIPT.js...   (each script after those it imports)
#
# The scripts become one module, so imports are dropped and no two scripts may declare the
# same name. Indentation and whole-line comments are dropped to keep the library small, and
# where there is a gzip the rest is packed.
set -eu
LC_ALL=C
export LC_ALL
page=$1
style=$2
shift 2
for file in "$page" "$style" "$@"; do
    [ -r "$file" ] || { echo "embed.sh: cannot read $file" >&2 && exit 1; }
done

pack() {
    if command -v gzip >/dev/null; then gzip -9n; else cat; fi
}

{
    sed -e '/rel="stylesheet"/,$d' -e '/^<!--.*-->$/d' "$page"
    echo '<style>'
    sed -e '/^\/\*.*\*\/$/d' -e 's/\([:;{,]\) /\1/g' -e 's/ {/{/' "$style"
    echo '</style>'
    sed -e '1,/rel="stylesheet"/d' -e '/type="module"/,$d' "$page"
    echo '<script type="module">'
    sed -e '/^import .*;$/d' -e '/^import /,/;$/d' -e 's/^export //' -e '/^ *\/\//d' "$@"
    echo '</script>'
    sed -e '1,/type="module"/d' "$page"
} | sed -e 's/^ *//' -e '/^$/d' | pack | od -An -v -tu1 | sed -e 's/[0-9][0-9]*/&,/g'
