#!/usr/bin/env bash
# One policy on many ranks, which survives pre-emption and the time limit: `sbatch examples/slurm.sh runs/boss`.
#SBATCH --job-name=auxrl
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=1
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the limit, each rank gets the SIGTERM that pre-emption also sends, and the run saves.
#SBATCH --signal=TERM@120

run=${1:?name the run directory, on a file system that all the nodes share}
shift
if [ -e "$run/config.toml" ]; then
    set -- --resume "$run"
elif [ $# -eq 0 ]; then
    set -- --preset boss --out "$run"
else
    set -- "$@" --out "$run"
fi

# This shell outlives the signal, so that the job does not end before the ranks have saved.
trap : TERM
# `srun --mpi=list` names the kinds of MPI that a cluster offers.
srun --mpi=pmix auxrl train "$@"
status=$?
if [ $status -eq 130 ]; then
    # `scancel` sends the same signal. With `Incomplete`, Slurm leaves a job that it has cancelled alone.
    scontrol requeue Incomplete "$SLURM_JOB_ID"
fi
exit $status
