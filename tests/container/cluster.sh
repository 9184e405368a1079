#!/bin/bash
# The second half of run.sh, inside its network namespace.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
run=$STAGE/run
rm -rf "$run"
mkdir -p "$run"/{slurm,bids,user}
cp -r "$root/docs/examples" "$run"
for name in sub-IXI012 sub-IXI013 sub-IXI014 dataset_description.json; do
    cp -r "$CROSSDX_TEST_DATA/t1w/ixi-hh-head/$name" "$run/bids"
done
chmod -R a+rX "$run"
chown crossdx-test "$run/user"

ip link set lo up
ip address add 127.0.0.2/8 dev lo
export SLURM_CONF=$run/slurm/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=crossdx
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$run/slurm/munge.socket
StateSaveLocation=$run/slurm/state
SlurmdSpoolDir=$run/slurm/spool
SlurmctldPidFile=$run/slurm/slurmctld.pid
SlurmdPidFile=$run/slurm/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
mungekey --create --keyfile="$run/slurm/munge.key"
trap 'kill $(jobs -p)' EXIT
munged --foreground --force --key-file="$run/slurm/munge.key" --socket="$run/slurm/munge.socket" \
    --pid-file="$run/slurm/munged.pid" --seed-file="$run/slurm/seed" &>"$run/slurm/munged.log" &
sleep 1
slurmctld -D &>"$run/slurm/slurmctld.log" &
slurmd -D &>"$run/slurm/slurmd.log" &
timeout 60 bash -c 'until sinfo -h -o %t 2>/dev/null | grep -qx idle; do sleep 1; done'

echo "The example array and its group job, as an ordinary user with no home:"
cd "$run/user"
# Importing this numpy would stop the app, so a result shows that the host's packages are ignored.
mkdir -p work/host/numpy
echo 'raise SystemExit("the host numpy was imported")' >work/host/numpy/__init__.py
printf '[extras]\nsafeguards = false\n' >work/unguarded.toml
chown -R crossdx-test work
runuser -u crossdx-test -- env PATH="$PATH" APPTAINERENV_PYTHONPATH=/work/host IMAGE="$STAGE/image" \
    BIDS="$run/bids" OUT="$PWD/out" WORK="$PWD/work" \
    bash ../examples/submit.sh --config /work/unguarded.toml --steps 20
timeout 900 bash -c 'while squeue -h | grep -q .; do sleep 1; done'
tail -n 4 slurm-*.out
[ "$(scontrol -o show job | grep -c 'JobState=COMPLETED')" -eq 4 ]
[ "$(grep -cP '\tdone\t.*\tadapted\ttrue$' out/group_predictions.tsv)" -eq 3 ]

echo "evaluate through submitit, and preprocessing through nipype's SLURM plugin:"
cd "$run"
printf 'time = 10\nmem = "4G"\n' >slurm.toml
"$root/.venv/bin/bids_app" "$CROSSDX_TEST_DATA/connectome/mrn" evaluated evaluate -w work \
    --source-dir "$CROSSDX_TEST_DATA/connectome/swu4" --label-column sex --methods source-only \
    --folds 1 --steps 40 --slurm slurm.toml
[ "$(scontrol -o show job | grep 'JobName=crossdx ' | grep -c 'JobState=COMPLETED')" -eq 2 ]
grep -P '^source-only\tn/a\ttransductive\tAUC\tn/a' evaluated/evaluation_metrics.tsv

printf 'plugin: SLURM\nplugin_args: {sbatch_args: --mem=4G}\n' >plugin.yml
"$root/.venv/bin/bids_app" bids plugged participant --participant-label IXI012 --preprocess-only \
    --use-plugin plugin.yml -w work
scontrol -o show job | grep 'JobName=standardise' | grep -q 'JobState=COMPLETED'
cmp {plugged,user/out}/sub-IXI012/anat/*_desc-brain_mask.nii.gz

echo "The container and the cluster work."
