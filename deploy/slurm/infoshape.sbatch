#!/bin/bash
# Runs a job under Slurm, and goes back into the queue to resume it whenever its time runs out:
#
#   sbatch [SBATCH FLAGS] infoshape.sbatch JOB.yaml [--set KEY=VALUE]...
#
# `infoshape` must be on the PATH of the shell that submits it.
#
#SBATCH --job-name=infoshape
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

most_restarts=50 # so that a job which gets nowhere does not use up an allocation

for argument in "$@"; do
    if [[ $argument == --overwrite ]]; then
        echo "--overwrite would discard the finished work at every restart; remove the old output instead" >&2
        exit 2
    fi
done

# In the background, because bash runs no trap while it waits for a foreground command.
infoshape run "$@" &
driver=$!
out_of_time=false
trap 'out_of_time=true; kill -TERM $driver' USR1
# Slurm sends TERM to the driver as well, which needs a moment to cancel its workers' jobs.
trap : TERM

while kill -0 $driver 2>/dev/null; do wait $driver; done
wait $driver
status=$?

if $out_of_time && ((status != 0)); then
    if ((${SLURM_RESTART_COUNT:-0} < most_restarts)); then
        echo "Out of time; the job goes back into the queue, and will resume" >&2
        scontrol requeue "$SLURM_JOB_ID"
    else
        echo "Still unfinished after $most_restarts restarts; submit it again to resume" >&2
    fi
fi
exit $status
