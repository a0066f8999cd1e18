# shellcheck shell=bash
# Four jobs of alice's that fail on one node, in a folder that the bot can read. Prints their ids.

FAILED_JOBS=/home/jobs

# fail_on NODE NAME SCRIPT [OPTION...]: submits the script, and prints the job's id.
fail_on() {
  on alice@ctl tee "$FAILED_JOBS/$2.sh" <<<"#!/bin/bash"$'\n'"$3" >/dev/null
  on alice@ctl "cd $FAILED_JOBS && sbatch --parsable -w $1 ${*:4} $2.sh"
}

break_failed_jobs() {
  on ctl install -d -o alice -m 755 "$FAILED_JOBS"
  fail_on "$1" preprocess "python3 -c 'import pandas'"
  fail_on "$1" solve "srun python3 -c 'import ctypes; ctypes.string_at(0)'; echo done"
  fail_on "$1" fit "python3 -c \"print(1 / (\$SLURM_ARRAY_TASK_ID % 3))\"" --array=1-6
  # The sandbox has no GPU, so rank 1 prints what PyTorch would.
  fail_on "$1" pretrain "srun -l sh -c '[ \$SLURM_PROCID = 0 ] && sleep 1 && echo RuntimeError: Connection reset by peer ||
    echo RuntimeError: CUDA error: uncorrectable ECC error encountered; exit 1'" -N1 -n2
  await 120 on ctl "! squeue -h -n preprocess.sh,solve.sh,fit.sh,pretrain.sh | grep -q ."
}
mend_failed_jobs() { on ctl rm -rf "$FAILED_JOBS"; }
