#!/usr/bin/env bash
# usage: dist_test.sh CONFIG CHECKPOINT PROCESSES [options of test.py]
# Runs one process per GPU, or on CPUs without a GPU. Reads NNODES, NODE_RANK, MASTER_ADDR and PORT.
set -euo pipefail
exec "${PYTHON:-python}" -m torch.distributed.run --nproc_per_node="$3" \
    --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" \
    --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
    "$(dirname "$0")/test.py" "$1" "$2" "${@:4}" --launcher pytorch
