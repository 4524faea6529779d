#!/usr/bin/env bash
# Builds the image, and prints the engine that holds it: docker if one answers, else buildah.
# usage: docker/build.sh IMAGE [BASE]
# The BASE "debootstrap" is made here, as root, for machines that reach no image registry.
set -euo pipefail
cd "$(dirname "$0")/.."
exec 3>&1 >&2

image=$1
base=${2-}

# These need neither namespaces nor overlay mounts, so they also work inside a container.
export BUILDAH_ISOLATION=${BUILDAH_ISOLATION:-chroot} STORAGE_DRIVER=${STORAGE_DRIVER:-vfs}

bootstrap() {
    local container root
    container=$(buildah from scratch)
    root=$(buildah mount "$container")
    debootstrap --variant=minbase bookworm "$root"
    rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/*
    buildah commit --quiet --rm --format docker "$container" "$1"
}

if [[ $base != debootstrap ]] && docker info &>/dev/null; then
    build=(docker build)
else
    .ci/setup image
    # Only Docker's format has health checks.
    build=(buildah build --format docker)
fi

if [[ $base == debootstrap ]]; then
    base=localhost/attnd-base:bookworm
    buildah inspect --type image "$base" &>/dev/null || bootstrap "$base"
fi

"${build[@]}" ${base:+--build-arg "BASE=$base"} --tag "$image" .
echo "${build[0]}" >&3
