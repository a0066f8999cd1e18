"""The commands of a test. One may arrive late, so those that could let users in first check that it is safe."""

from pathlib import Path

from diagnostics.slurm.actions.nodes import node_command
from diagnostics.slurm.actions.trials import trial_of
from diagnostics.slurm.client.fence import FENCE_PREFIX
from diagnostics.transport.commands import NUMBER, PATH, WORD, WORDS

_NAME = f'"{FENCE_PREFIX}$node"'
_JOB = Path(__file__).with_name("job.sh").read_text()
# Slurm deletes no reservation that a job still waits for or runs in.
_DELETE = f"""jobs=$(squeue --noheader --all --local --me --reservation={_NAME} -o %i) || exit
[ -z "$jobs" ] || scancel $jobs
scontrol delete ReservationName={_NAME}"""

# It has no end of its own, so it stands for as long as the bot is away.
FENCE = node_command(
    "slurm.test.fence",
    f'scontrol create reservation ReservationName={_NAME} Nodes="$node" Users="$(id -un)" StartTime=now '
    "Duration=UNLIMITED Flags=MAINT,IGNORE_JOBS",
    "scontrol create reservation",
)
# A home folder is expected on the node only if the login host mounts it too.
SUBMIT = node_command(
    "slurm.test.submit",
    f"""export shared_home=; [ "$(stat -c %m "$HOME")" = / ] || shared_home=$HOME
gres=; [ "$gpus" = 0 ] || gres=--gres=gpu:$gpus
sbatch --parsable --job-name="$job_name" --reservation={_NAME} --nodelist="$node" --nodes=1 \\
  --partition="$partitions" --exclusive --mem=0 $gres --no-requeue --time=$((minutes + 1)) --export=ALL \\
  --chdir=/ --output=/dev/null <<'END_OF_JOB'
{_JOB}END_OF_JOB""",
    "sbatch",
    job_name=WORD,
    partitions=WORDS,
    gpus=NUMBER,
    minutes="[1-9][0-9]{0,3}",
    site_script=f"({PATH})?",
)
RESUME = node_command(
    "slurm.test.resume",
    f"""scontrol --oneliner show reservation {_NAME} | grep -q ' State=ACTIVE' ||
  {{ echo "$node is not fenced" >&2; exit 1; }}
scontrol update NodeName="$node" State=RESUME""",
    "scontrol update",
)
RETURN = node_command("slurm.test.return", _DELETE, "scontrol delete")
# scontrol strips one double quote from each end of a reason, so it is given a pair to strip.
DRAIN = node_command(
    "slurm.test.drain",
    r'scontrol update NodeName="$node" State=DRAIN Reason="\"$reason\""',
    "scontrol update",
    reason=".+",
)
UNFENCE = node_command(
    "slurm.test.unfence",
    f"""echo "$shown" | grep -qE '^   State=[^ ]*(DRAIN|DOWN|FAIL)' || {{ echo "$node is in service" >&2; exit 1; }}
{_DELETE}""",
    "scontrol delete",
)
TRIAL = trial_of(SUBMIT)
ALL = (FENCE, SUBMIT, RESUME, RETURN, DRAIN, UNFENCE, TRIAL)
