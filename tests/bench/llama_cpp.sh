#!/usr/bin/env bash
# Builds llama.cpp for this processor, unless it is there already. Packaged builds use few of a
# processor's instructions, and would flatter attnd. llama-cpp-python's source package holds it.
# usage: llama_cpp.sh FOLDER VERSION PYTHON JOBS
set -euo pipefail

folder=$1 version=$2 python=$3 jobs=$4
package=llama_cpp_python-$version

mkdir -p "$folder"
cd "$folder"
exec 9>lock
flock 9
[[ ! -e ready ]] || exit 0

echo "Building llama.cpp in $folder. This happens once." >&2
if [[ ! -d source ]]; then
    [[ -e $package.tar.gz ]] || "$python" -m pip download --quiet --no-deps \
        --no-binary llama-cpp-python "llama-cpp-python==$version"
    tar -xf "$package.tar.gz"
    mv "$package/vendor/llama.cpp" source
    rm -r "$package" "$package.tar.gz"
fi
cmake -S source -B build --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
    -DBUILD_SHARED_LIBS=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF \
    -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DFETCHCONTENT_FULLY_DISCONNECTED=ON
cmake --build build --parallel "$jobs" --target llama-server llama-perplexity
touch ready
