"""Has slurmctld and every slurmd read slurm.conf again."""

from functools import partial

from diagnostics.actions import Action, Result, Target, Verified
from diagnostics.slurm.actions.readiness import inspect_configuration
from diagnostics.slurm.actions.trials import check_scontrol, trial_of
from diagnostics.slurm.client.daemons import read_generation
from diagnostics.transport.commands import Command, Output, Transport

NAME = "slurmctld"

_RECONFIGURE = Command(
    "slurm.reconfigure", "scontrol reconfigure", label="scontrol reconfigure", seconds=120, changes=True
)
_TRIAL = trial_of(_RECONFIGURE)


async def _precheck(transport: Transport, text: str) -> list[Target]:
    started, requests = await read_generation(transport)
    found = await inspect_configuration(transport)
    # With the checksum in the handle, an approval does not pass to a slurm.conf that was edited since.
    handle = f"{started} {requests} {found.checksum}"
    return [Target(name=NAME, state=found.summary, refusal=found.refusal, handle=handle)]


async def _send(transport: Transport, controller: Target, note: str) -> Output:
    return (await transport.run([_RECONFIGURE()]))[0]


async def _verify(transport: Transport, targets: list[Target]) -> dict[str, Verified]:
    started, requests, _ = targets[0].handle.split(" ")
    if await read_generation(transport) > (int(started), int(requests)):
        return {NAME: Verified(Result.DONE, "slurmctld has read its configuration again, and answers")}
    return {NAME: Verified(Result.PENDING, "slurmctld shows no sign of a reconfigure")}


RECONFIGURE = Action(
    id="reconfigure",
    title="Reconfigure",
    subject="controller",
    question="What was changed in the configuration?",
    precheck=_precheck,
    describe=lambda *_: "scontrol reconfigure",
    send=_send,
    verify=_verify,
    check=partial(check_scontrol, "reconfigure", _TRIAL),
    commands=(_RECONFIGURE, _TRIAL),
    settle_seconds=120,
)
