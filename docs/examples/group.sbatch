#!/bin/bash
#SBATCH --job-name=crossdx-group
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=04:00:00
# Adapts to the whole cohort. Needs IMAGE, BIDS, OUT and WORK; options are passed on.
set -euo pipefail

apptainer run --cleanenv --no-home -B "$BIDS:/data:ro" -B "$OUT:/out" -B "$WORK:/work" "$IMAGE" \
    /data /out group -w /work --nprocs "$SLURM_CPUS_PER_TASK" --mem-mb "$SLURM_MEM_PER_NODE" "$@"
