#!/usr/bin/env bash
# usage: dist_train.sh CONFIG PROCESSES [options of train.py]
# Runs one process per GPU, or on CPUs without a GPU. Reads NNODES, NODE_RANK, MASTER_ADDR and PORT.
set -euo pipefail
exec "${PYTHON:-python}" -m torch.distributed.run --nproc_per_node="$2" \
    --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" \
    --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
    "$(dirname "$0")/train.py" "$1" "${@:3}" --launcher pytorch
