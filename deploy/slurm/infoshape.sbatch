#!/bin/bash
# Runs a job under Slurm. It goes back into the queue, and resumes, when its time runs out or its store or cluster fails:
#
#   infoshape.sbatch [--SBATCH-FLAG=VALUE]... JOB.yaml [--set KEY=VALUE]...
#
# `infoshape` must be on the PATH. Run like this, the script submits itself with your environment, whatever the site's
# SBATCH_EXPORT is. `sbatch --export=ALL [SBATCH FLAGS] infoshape.sbatch JOB.yaml` does the same.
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
pause=${INFOSHAPE_RETRY_SECONDS:-60} # before a job that asked to be tried again goes back into the queue

for argument in "$@"; do
    if [[ $argument == --overwrite ]]; then
        echo "--overwrite would discard the finished work at every restart; remove the old output instead" >&2
        exit 2
    fi
done

if [[ ${0##*/} != slurm_script ]]; then # the name of Slurm's own copy
    flags=()
    while [[ ${1:-} == -* ]]; do
        flags+=("$1")
        shift
    done
    exec sbatch --export=ALL --requeue --signal=B:USR1@120 ${flags[@]+"${flags[@]}"} "$0" "$@"
fi

if ! command -v infoshape >/dev/null; then
    echo "infoshape is not on the job's PATH. Submit with \`sbatch --export=ALL\`, or run this script itself" >&2
    exit 2
fi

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
    cause="Out of time"
elif ((status == 75)); then
    cause="The store or the cluster failed"
    sleep "$pause"
else
    exit $status
fi
if ((${SLURM_RESTART_COUNT:-0} < most_restarts)); then
    echo "$cause; the job goes back into the queue, and will resume" >&2
    scontrol requeue "$SLURM_JOB_ID"
else
    echo "Still unfinished after $most_restarts restarts; submit it again to resume" >&2
fi
exit $status
