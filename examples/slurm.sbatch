#!/bin/bash
#SBATCH --job-name=swathbench --nodes=2 --ntasks-per-node=1 --gpus-per-node=4 --cpus-per-task=16 --time=08:00:00
#SBATCH --signal=B:TERM@120
# Usage, with swathbench's environment active: sbatch examples/slurm.sbatch study.yaml
# If the time runs out, submit it again: the study goes on from where it was.
set -euo pipefail

export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
port=$((20000 + SLURM_JOB_ID % 10000))
address=$(hostname):$port
size=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="$SLURM_GPUS_ON_NODE")

# Ray's head probes the cloud-metadata addresses unless its home holds this file. Trials get the real home back.
decoy=$(mktemp -d)
echo '{}' >"$decoy/ray_bootstrap_config.yaml"
env SWATHBENCH_USER_HOME="$HOME" HOME="$decoy" \
  ray start --head --port="$port" --include-dashboard=false --disable-usage-stats "${size[@]}"

if ((SLURM_JOB_NUM_NODES > 1)); then
  srun --nodes=$((SLURM_JOB_NUM_NODES - 1)) --ntasks=$((SLURM_JOB_NUM_NODES - 1)) --exclude="$SLURMD_NODENAME" \
    ray start --address="$address" --block "${size[@]}" &
fi

# SLURM ends Ray with the job.
exec swathbench run "$1" --address "$address" --storage "$PWD/checkpoints"
