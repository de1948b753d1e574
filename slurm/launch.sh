# shellcheck shell=bash
# Shared by puzzle.sh, sentences.sh and story.sh, which source it and call:
#
#   launch DEFAULT_CONFIG [CONFIG] [key=value ...]
#
# Nothing here is specific to a site: give partitions, accounts, nodes and times as sbatch flags.

readonly REQUEUE_STATUS=75 # what the ranks end with once a USR1 has made them save

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

find_python() {
    if [[ -n ${POSDIFF_PYTHON:-} ]]; then
        echo "$POSDIFF_PYTHON"
    elif [[ -z ${VIRTUAL_ENV:-} && -x $root/.venv/bin/python ]]; then
        echo "$root/.venv/bin/python"
    else
        echo python3
    fi
}

# One task per GPU, unless sbatch was told how many tasks to run.
tasks_per_node() {
    if [[ -z ${SLURM_NTASKS:-} && -z ${SLURM_NTASKS_PER_NODE:-} ]]; then
        local gpus=${SLURM_GPUS_ON_NODE:-1}
        echo $((gpus > 0 ? gpus : 1))
    fi
}

launch() {
    local config=$root/configs/$1 python per_node status=0
    shift
    if [[ $# -gt 0 && ($1 != *=* || -f $1) ]]; then
        config=$1
        shift
    fi
    python=$(find_python)

    # The batch script runs on the first node, and so does rank 0. The port is one that is free there now.
    export MASTER_ADDR=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)}
    MASTER_PORT=$("$python" -c 'import socket; s = socket.socket(); s.bind(("", 0)); print(s.getsockname()[1])')
    export MASTER_PORT PYTHONUNBUFFERED=1
    export TRITON_CACHE_DIR=${TMPDIR:-/tmp}/posdiff-triton-$UID-$SLURM_JOB_ID
    unset RANK WORLD_SIZE LOCAL_RANK

    local options=(--kill-on-bad-exit=1)
    per_node=$(tasks_per_node)
    if [[ -n $per_node ]]; then
        options+=(--ntasks-per-node="$per_node" --ntasks=$((per_node * SLURM_JOB_NUM_NODES)))
        options+=(--cpus-per-task=$((SLURM_CPUS_ON_NODE >= per_node ? SLURM_CPUS_ON_NODE / per_node : 1)))
    elif [[ -n ${SLURM_CPUS_PER_TASK:-} ]]; then
        options+=(--cpus-per-task="$SLURM_CPUS_PER_TASK") # SLURM 22.05's srun does not inherit it
    fi

    # srun reports the highest status, which may be that of a rank killed while leaving. So rank 0 also
    # leaves a note on this node when it wants a requeue.
    export POSDIFF_REQUEUE_NOTE=$TRITON_CACHE_DIR/requeue
    mkdir -p "$TRITON_CACHE_DIR"
    echo "job $SLURM_JOB_ID, restart ${SLURM_RESTART_COUNT:-0}: rank 0 at $MASTER_ADDR:$MASTER_PORT, cache $TRITON_CACHE_DIR"
    srun "${options[@]}" "$python" "$root/train.py" "$config" "$@" || status=$?
    if [[ -e $POSDIFF_REQUEUE_NOTE ]]; then status=$REQUEUE_STATUS; fi
    rm -rf "$TRITON_CACHE_DIR"

    if ((status == REQUEUE_STATUS)); then
        echo "requeueing job $SLURM_JOB_ID"
        scontrol requeue "$SLURM_JOB_ID"
    fi
    return "$status"
}
