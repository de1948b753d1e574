# shellcheck shell=bash
# Shared by puzzle.sh, sentences.sh and story.sh, which source it and call:
#
#   launch DEFAULT_CONFIG [CONFIG] [key=value ...]
#
# Nothing here is specific to a site: give partitions, accounts, nodes and times as sbatch flags.

readonly REQUEUE_STATUS=75 # what the ranks end with once a USR1 has made them save
readonly NO_PROGRESS_STATUS=138 # and if it came before they had done anything
readonly HANG_STATUS=250 MOST_HANGS=3

# One task of an array has the array's own id, which would name them all.
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
job=${job:-$SLURM_JOB_ID}

root=$(cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

find_python() {
    if [[ -n ${POSDIFF_PYTHON:-} ]]; then
        echo "$POSDIFF_PYTHON"
    elif [[ -z ${VIRTUAL_ENV:-} && -x $root/.venv/bin/python ]]; then
        echo "$root/.venv/bin/python"
    else
        echo python3
    fi
}

# A line for each GPU of the job, with its node's name. Nodes may have unequal numbers.
gpu_hosts() {
    local nodes gpus
    scontrol --details show job "$job" |
        sed -n 's/^ *Nodes=\([^ ]*\) .*GRES=\(.*\)/\1 \2/p' |
        while read -r nodes gpus; do
            gpus=$(grep -o 'gpu[^,(]*' <<<"$gpus" | awk -F: '{ sum += $NF } END { print sum + 0 }' || true)
            scontrol show hostnames "$nodes" | awk -v gpus="$gpus" '{ for (i = 0; i < gpus; i++) print }'
        done
}

# Adds to `options`: one task per GPU, unless sbatch was told how many tasks to run.
lay_out_tasks() {
    local hosts=$1/hosts tasks here
    # NCCL needs to see the job's other GPUs on a node. SLURM 22.05's --gpu-bind=none would show other jobs' too.
    # From 23.11, --gpus-per-task shows only in the TRES. --ntasks-per-gpu binds too, and srun refuses it with a count.
    if [[ -n ${SLURM_GPUS_PER_TASK:-}${SLURM_NTASKS_PER_GPU:-} || ${SLURM_TRES_PER_TASK:-} == *gpu* ]]; then
        unset SLURM_GPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_TRES_BIND SLURM_GPU_BIND
        unset SLURM_NTASKS_PER_GPU SLURM_NTASKS_PER_TRES
    fi
    if [[ -n ${SLURM_NTASKS:-}${SLURM_NTASKS_PER_NODE:-} ]]; then
        options+=(${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"}) # SLURM 22.05's srun does not inherit it
        return
    fi
    gpu_hosts >"$hosts"
    [[ -s $hosts ]] || scontrol show hostnames "$SLURM_JOB_NODELIST" >"$hosts"
    tasks=$(wc -l <"$hosts")
    here=$(uniq -c "$hosts" | awk 'NR == 1 { print $1 }')
    options+=(--ntasks="$tasks")
    if ((here * SLURM_JOB_NUM_NODES == tasks && SLURM_CPUS_ON_NODE >= here)) && [[ $SLURM_JOB_CPUS_PER_NODE != *,* ]]; then
        options+=(--ntasks-per-node="$here" --cpus-per-task=$((SLURM_CPUS_ON_NODE / here)))
    else
        ((SLURM_CPUS_ON_NODE >= here)) || echo "$here ranks share $SLURM_CPUS_ON_NODE CPU(s); add --cpus-per-gpu to sbatch"
        export SLURM_HOSTFILE=$hosts
        unset SLURM_CPUS_PER_TASK SLURM_CPUS_PER_GPU
        options+=(--distribution=arbitrary --overcommit --whole)
    fi
}

# Counts a hang, and fails if there have been too many, or if the count cannot be kept.
may_hang_again() {
    local count=${POSDIFF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/posdiff}/hangs/${SLURM_CLUSTER_NAME:-}-$job
    mkdir -p "$(dirname "$count")" && date >>"$count" && (($(wc -l <"$count") <= MOST_HANGS))
}

launch() {
    local config=$root/configs/$1 python status=0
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
    export SLURM_EXPORT_ENV=ALL # after sbatch --export=..., srun would pass none of this on

    # srun reports the highest status, which may be that of a rank killed while leaving. So the ranks on this node
    # also leave a note when they want a requeue.
    export POSDIFF_REQUEUE_NOTE=$TRITON_CACHE_DIR/requeue
    mkdir -p "$TRITON_CACHE_DIR"
    local options=(--kill-on-bad-exit=1)
    lay_out_tasks "$TRITON_CACHE_DIR"
    echo "job $job, restart ${SLURM_RESTART_COUNT:-0}: rank 0 at $MASTER_ADDR:$MASTER_PORT, cache $TRITON_CACHE_DIR"
    srun "${options[@]}" "$python" "$root/train.py" "$config" "$@" || status=$?
    if [[ -e $POSDIFF_REQUEUE_NOTE ]]; then status=$REQUEUE_STATUS; fi
    rm -rf "$TRITON_CACHE_DIR"

    if ((status == REQUEUE_STATUS)) || { ((status == HANG_STATUS)) && may_hang_again; }; then
        echo "requeueing job $job"
        scontrol requeue "$job"
    elif ((status == HANG_STATUS)); then
        echo "not requeueing job $job: it has hung more than $MOST_HANGS times"
    elif ((status == NO_PROGRESS_STATUS)); then
        echo "not requeueing job $job: the warning of its time limit came before any progress; give a longer --time"
    fi
    return "$status"
}
