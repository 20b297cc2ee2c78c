#!/bin/bash
# sbatch deploy/slurm.sbatch IMAGE ENGINE TRAINER_FLAG...
# IMAGE is what Apptainer takes. ENGINE is tensorflow, torchrun or horovod.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
# A preempted job starts again and resumes. At the time limit, ranks get five minutes to save.
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=TERM@300
set -eu
image=$1 engine=$2
shift 2
hosts=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | paste -sd,)
# Single quotes: each task fills in its own number.
exec srun --kill-on-bad-exit=0 apptainer exec --nv "$image" \
    sh -c 'engine=$1; shift; exec rank "$engine" "$SLURM_PROCID" "$@"' - "$engine" "$hosts" trainer "$@"
