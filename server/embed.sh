#!/bin/sh
# Prints the C source of the table in server/assets.h.
# usage: embed.sh FOLDER [FILE]...     (each FILE is a path inside FOLDER)
set -eu

folder=$1
shift

echo '#include "server/assets.h"'
echo 'const Asset ASSETS[] = {'
for file in "$@"; do
    path=/viewer/${file#"$folder"/}
    [ "$path" != /viewer/index.html ] || path=/
    case $file in
    *.html) type='text/html; charset=utf-8' ;;
    *.js) type='text/javascript; charset=utf-8' ;;
    *.css) type='text/css; charset=utf-8' ;;
    *.svg) type='image/svg+xml' ;;
    *) echo "$0: no content type is known for $file" >&2 && exit 1 ;;
    esac
    printf '{"%s", "%s", "\\"%s\\"", {""\n' "$path" "$type" "$(sha256sum <"$file" | cut -c 1-16)"
    od -A n -v -t o1 "$file" | sed -e 's/ /\\/g' -e 's/.*/"&"/'
    printf ', %d}},\n' "$(wc -c <"$file")"
done
echo '{0}};'
