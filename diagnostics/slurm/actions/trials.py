"""Tries an action without changing anything, for `drainbot check`."""

from diagnostics.errors import CannotAnswer
from diagnostics.findings import Check
from diagnostics.slurm.setup_check import check_admin
from diagnostics.transport.commands import Command, Output, Transport
from diagnostics.transport.script import fingerprint


def trial_of(command: Command, script: str = "true") -> Command:
    """A stand-in that goes by the action key, and that a gate runs only if it would run `command`."""
    script = f"# for {fingerprint(command)}\n{script}"
    return Command(f"{command.id}.trial", script, label=f"a trial of {command.label}", changes=True)


def judge(action_id: str, trial: Output, allowed: str, fix: str = "") -> Check:
    name = f"Action {action_id}"
    return Check(name, True, allowed) if trial.ok else Check(name, False, f"{trial.source}: {trial.why}", fix)


async def check_scontrol(action_id: str, trial: Command, transport: Transport, level: str = "Admin") -> Check:
    """For an action that scontrol does on the login host, and that takes this AdminLevel."""
    try:
        [output] = await transport.run([trial()])
    except CannotAnswer as error:
        return Check(f"Action {action_id}", False, str(error))
    return await check_admin(transport, f"Action {action_id}", level) if output.ok else judge(action_id, output, "")
