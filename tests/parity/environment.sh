#!/usr/bin/env bash
# Makes a Python environment that holds requirements.txt, unless it is there already.
# usage: environment.sh FOLDER PYTHON     (PYTHON is used when there is no micromamba)
set -euo pipefail

folder=$1
python=$2
here=$(dirname "$0")

# Checkouts share the folder, so one builds it while the others wait.
mkdir -p "$(dirname "$folder")"
exec 9>"$folder.lock"
flock 9
[[ ! -e $folder/ready ]] || exit 0

echo "Setting up PyTorch and transformers in $folder. This happens once." >&2
rm -rf "$folder"
if command -v micromamba >/dev/null; then
    # conda-forge has a CPU build of PyTorch; PyPI's brings gigabytes of CUDA libraries.
    torch=$(sed -n 's/^torch==//p' "$here/requirements.txt")
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
        python=3.12 pip numpy "pytorch-cpu=$torch"
else
    "$here/../../.ci/setup" parity
    "$python" -m venv "$folder"
fi
"$folder/bin/python" -m pip install --quiet --root-user-action ignore \
    --requirement "$here/requirements.txt"
touch "$folder/ready"
