#!/bin/bash
# sbatch --array=0-15 slurm/pack.sh TASK INPUT... --out FOLDER [options of `posdiff pack`]
#SBATCH --job-name=posdiff-pack
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

python=${POSDIFF_PYTHON:-${VIRTUAL_ENV:-$SLURM_SUBMIT_DIR/.venv}/bin/python}
number=$(((${SLURM_ARRAY_TASK_ID:-0} - ${SLURM_ARRAY_TASK_MIN:-0}) / ${SLURM_ARRAY_TASK_STEP:-1}))
exec "$python" -m posdiff pack "$@" --part "$number/${SLURM_ARRAY_TASK_COUNT:-1}"
