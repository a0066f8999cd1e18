"""Has slurmctld and every slurmd read slurm.conf again."""

import re
from functools import partial

from diagnostics.actions import Action, Result, Target, Verified
from diagnostics.slurm.actions.trials import check_scontrol, trial_of
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, parse_running_config
from diagnostics.transport.commands import Command, Output, Transport

NAME = "slurmctld"

_RECONFIGURE = Command(
    "slurm.reconfigure", "scontrol reconfigure", label="scontrol reconfigure", seconds=120, changes=True
)
_TRIAL = trial_of(_RECONFIGURE)
_RPC_COUNTS = Command("slurm.rpc-counts", "sdiag", label="sdiag", max_bytes=10_000_000)


async def _read_generation(transport: Transport) -> tuple[int, int]:
    """What a reconfigure raises: slurmctld's start time from 23.11 on, and before that only its count of requests."""
    running, counts = await transport.run([RUNNING_CONFIG(), _RPC_COUNTS()])
    settings = parse_running_config(require(running))
    if restarts_itself(settings["SLURM_VERSION"]):
        return int(settings["BOOT_TIME"]), 0
    requests = re.search(r"REQUEST_RECONFIGURE .*? count:(\d+)", require(counts).stdout)
    return int(settings["BOOT_TIME"]), int(requests[1]) if requests else 0


def restarts_itself(version: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", version)[:2])) >= (23, 11)


async def _precheck(transport: Transport, text: str) -> list[Target]:
    from diagnostics.slurm.actions.readiness import inspect_configuration  # loads much of the node diagnosis

    started, requests = await _read_generation(transport)
    found = await inspect_configuration(transport)
    # With the checksum in the handle, an approval does not pass to a slurm.conf that was edited since.
    handle = f"{started} {requests} {found.checksum}"
    return [Target(name=NAME, state=found.summary, refusal=found.refusal, handle=handle)]


async def _send(transport: Transport, controller: Target, note: str) -> Output:
    return (await transport.run([_RECONFIGURE()]))[0]


async def _verify(transport: Transport, targets: list[Target]) -> dict[str, Verified]:
    started, requests, _ = targets[0].handle.split(" ")
    if await _read_generation(transport) > (int(started), int(requests)):
        return {NAME: Verified(Result.DONE, "slurmctld has read its configuration again, and answers")}
    return {NAME: Verified(Result.PENDING, "slurmctld shows no sign of a reconfigure")}


RECONFIGURE = Action(
    id="reconfigure",
    title="Reconfigure",
    question="What was changed in the configuration?",
    precheck=_precheck,
    describe=lambda *_: "scontrol reconfigure",
    send=_send,
    verify=_verify,
    check=partial(check_scontrol, "reconfigure", _TRIAL),
    commands=(_RECONFIGURE, _TRIAL),
    settle_seconds=120,
)
