#!/bin/sh
# Prints the C source of what server/assets.h declares.
# usage: embed.sh viewer FOLDER [FILE]...     (each FILE is a path inside FOLDER)
#        embed.sh model FOLDER SYMBOL
set -eu

# A file's bytes, as the initializer of a Text.
text() {
    size=$(wc -c <"$1")
    echo '{""'
    od -A n -v -t o1 "$1" | sed -e 's/ /\\/g' -e 's/.*/"&"/'
    echo ", $size},"
}

viewer() {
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
        printf '{"%s", "%s", "\\"%s\\"", ' "$path" "$type" "$(sha256sum <"$file" | cut -c 1-16)"
        text "$file"
        echo '},'
    done
    echo '{0}};'
}

model() {
    echo "const EmbeddedFolder $1 = {"
    for name in config.json model.safetensors tokenizer.json; do
        text "$folder/$name"
    done
    echo '};'
}

kind=$1 folder=$2
shift 2
echo '#include "server/assets.h"'
if [ "$kind" = viewer ]; then viewer "$@"; else model "$@"; fi
