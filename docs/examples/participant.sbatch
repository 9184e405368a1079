#!/bin/bash
#SBATCH --job-name=crossdx-participant
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=00:30:00
# One participant an array task. Needs IMAGE, BIDS, OUT and WORK; options are passed on.
set -euo pipefail

subjects=("$BIDS"/sub-*/)
label=$(basename "${subjects[SLURM_ARRAY_TASK_ID]}")

# --cleanenv hides SLURM's variables, so the limits are given as flags.
apptainer run --cleanenv --no-home -B "$BIDS:/data:ro" -B "$OUT:/out" -B "$WORK:/work" "$IMAGE" \
    /data /out participant --participant-label "$label" -w /work \
    --nprocs "$SLURM_CPUS_PER_TASK" --mem-mb "$SLURM_MEM_PER_NODE" "$@"
