#!/usr/bin/env bash
# usage: slurm_train.sh PARTITION JOB_NAME CONFIG [options of train.py]
# Runs one task per GPU. Reads GPUS, GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS, like mmdet's script.
set -euo pipefail
gpus=${GPUS:-1}
per_node=${GPUS_PER_NODE:-$gpus}
exec srun --partition="$1" --job-name="$2" --ntasks="$gpus" --ntasks-per-node="$per_node" \
    --gres="gpu:$per_node" --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 ${SRUN_ARGS:-} \
    "${PYTHON:-python}" -u "$(dirname "$0")/train.py" "${@:3}" --launcher slurm
