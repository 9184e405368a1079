#!/bin/bash
# The array, then the group job. Needs IMAGE, BIDS, OUT and WORK; options are passed to both.
set -euo pipefail

here=$(dirname "$0")
subjects=("$BIDS"/sub-*/)
mkdir -p "$OUT" "$WORK"
array=$(sbatch --parsable --array="0-$((${#subjects[@]} - 1))" "$here/participant.sbatch" "$@")
# afterany: a scan that fails ends its task with 1, and should not hold up the cohort.
sbatch --parsable --dependency="afterany:$array" "$here/group.sbatch" "$@"
