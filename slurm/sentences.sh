#!/bin/bash
# sbatch [sbatch flags] slurm/sentences.sh [CONFIG] [key=value ...]
#SBATCH --job-name=posdiff-sentences
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Submitted itself, this file is a copy in SLURM's spool: then look beside the original, or below where sbatch ran.
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
original=$(scontrol show job "${job:-${SLURM_JOB_ID:?submit this script with sbatch}}" | sed -n 's/^ *Command=//; T; s/\.sh .*/.sh/; p')
for script in "${BASH_SOURCE[0]}" "$original" "$SLURM_SUBMIT_DIR/slurm/sentences.sh"; do
    [[ ! -f $(dirname "$script")/launch.sh ]] || break
done
# shellcheck source=slurm/launch.sh
source "$(dirname "$script")/launch.sh"
launch sentences/best.yaml "$@"
