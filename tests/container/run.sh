#!/bin/bash
# Builds the real Dockerfile without a Docker engine or a registry, then runs it under Apptainer
# and a one-node SLURM, in a network namespace that has only loopback. Needs root on Debian 12.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
: "${CROSSDX_TEST_DATA:?must name the public datasets of docs/results.md}"
export STAGE=${CROSSDX_CONTAINER_STAGE:-/var/tmp/crossdx-container}
mkdir -p "$STAGE"
cd "$STAGE"

if ! command -v buildah debootstrap slurmd slurmctld munged ip | wc -l | grep -qx 6; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        buildah debootstrap uidmap slurmctld slurmd slurm-client munge iproute2
fi
if ! command -v apptainer >/dev/null; then
    [ -d apptainer ] || micromamba create -q -y -p "$STAGE/apptainer" -c conda-forge apptainer
    export PATH=$PATH:$STAGE/apptainer/bin
fi

if ! buildah inspect --type image localhost/crossdx-base >/dev/null 2>&1; then
    rm -rf rootfs
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm rootfs >/dev/null
    base=$(buildah from scratch)
    buildah add -q "$base" rootfs /
    buildah config --env PATH=/usr/local/bin:/usr/bin:/bin "$base"
    buildah commit -q --rm "$base" localhost/crossdx-base
fi

certificates=/etc/ssl/certs/ca-certificates.crt
options=(--build-arg BASE_IMAGE=localhost/crossdx-base -v "$certificates:$certificates:ro")
# Where pip is given a folder of wheels, torch comes from there.
if [ -d "${PIP_FIND_LINKS:-}" ]; then
    options+=(-v "$PIP_FIND_LINKS:/wheels:ro" --build-arg "TORCH_SOURCE=--find-links /wheels")
fi
buildah build -q --isolation chroot --pull-never --format docker "${options[@]}" -t localhost/bids_app "$root"

rm -rf image.tar image
buildah push -q localhost/bids_app docker-archive:image.tar:bids_app:test
apptainer -q build --disable-cache --sandbox image docker-archive:image.tar
megabytes=$(du -sm --apparent-size image | cut -f1)
echo "The image unpacks to $megabytes MiB."
[ "$megabytes" -lt 2384 ] # 2.5 GB

id crossdx-test >/dev/null 2>&1 || useradd --no-create-home --home-dir /nonexistent crossdx-test
unshare --net bash "$root/tests/container/cluster.sh"
