#!/bin/bash
# sbatch [sbatch flags] slurm/sentences.sh [CONFIG] [key=value ...]
#SBATCH --job-name=posdiff-sentences
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# $0 is a copy in SLURM's spool, so ask where the script was submitted from.
script=$(scontrol show job "${SLURM_JOB_ID:?submit this script with sbatch}" | sed -n 's/^ *Command=//; T; s/\.sh .*/.sh/; p')
# shellcheck source=slurm/launch.sh
source "$(dirname "${script:-$SLURM_SUBMIT_DIR/slurm/sentences.sh}")/launch.sh"
launch sentences/best.yaml "$@"
