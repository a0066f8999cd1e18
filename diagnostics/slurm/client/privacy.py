"""What PrivateData hides, and from whom. slurmctld and slurmdbd each have a setting of their own."""

import asyncio
import re
from dataclasses import dataclass

from diagnostics.slurm.client.running_config import RUNNING_CONFIG, has_slurmdbd, parse_running_config
from diagnostics.transport.commands import WORD, Command, Output, Transport, Unreachable
from diagnostics.viewer import Private, Viewer

DBD_CONFIG = Command(
    "slurm.dbd-private-data",
    "sacctmgr show config | grep -E '^(PrivateData|SlurmDBD configuration)'",
    label="sacctmgr show config",
    seconds=8,
)
USER_RIGHTS = Command(
    "slurm.user-rights",
    'sacctmgr -nP show user "$user" withcoord format=User,AdminLevel,Coordinators',
    {"user": WORD},
    label="sacctmgr show user",
    seconds=8,
)

PATIENCE_SECONDS = 2  # with slurmctld, when there is a slurm.conf to go by

_ASSUMED_OF_DBD = frozenset({Private.PAST_JOBS, Private.USERS, Private.ACCOUNTS, Private.EVENTS})
_ASSUMED = _ASSUMED_OF_DBD | {Private.JOBS, Private.USAGE, Private.RESERVATIONS}
_PRIVATE_DATA = re.compile(r"^PrivateData += *(\S+)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Rights:
    operator: bool = False  # or an administrator; either sees past PrivateData
    coordinates: frozenset[str] = frozenset()


async def read_private_data(transport: Transport, ask_dbd: bool = True) -> Viewer:
    """What the cluster shows to somebody with no account. What cannot be read is taken as hidden."""
    asking = asyncio.create_task(transport.run([RUNNING_CONFIG()]))
    try:
        [dbd] = await transport.run([DBD_CONFIG()])
        await asyncio.wait([asking], timeout=PATIENCE_SECONDS if dbd.ok else None)
        return _anybody(asking.result()[0] if asking.done() else None, dbd, ask_dbd)
    except Unreachable as error:
        return Viewer(hidden=_ASSUMED, unread=str(error).removesuffix("."))
    finally:
        asking.cancel()
        await asyncio.gather(asking, return_exceptions=True)


def _anybody(running: Output | None, dbd: Output, ask_dbd: bool) -> Viewer:
    """sacctmgr first prints slurm.conf's setting, which will do while slurmctld is slow or down."""
    on_file, _, of_dbd = dbd.stdout.partition("SlurmDBD configuration")
    config = parse_running_config(running) if running else {}
    queue, accounting = _kinds(running.stdout if running and config else on_file), _kinds(of_dbd)
    if queue is None:
        return Viewer(hidden=_ASSUMED, unread=running.why if running else "slurmctld does not answer")
    hidden = queue | {Private.PAST_JOBS} if Private.JOBS in queue else queue
    if accounting is not None:
        return Viewer(hidden=hidden | {Private.PAST_JOBS if kind is Private.JOBS else kind for kind in accounting})
    if not ask_dbd or (config and not has_slurmdbd(config)):
        return Viewer(hidden=hidden)
    return Viewer(hidden=hidden | _ASSUMED_OF_DBD, unread=dbd.why if dbd.status is None else "slurmdbd does not answer")


async def read_rights(transport: Transport, user: str) -> Rights:
    """None beyond an ordinary user's, unless slurmdbd says otherwise."""
    try:
        [output] = await transport.run([USER_RIGHTS(user=user)])
    except Unreachable:
        return Rights()
    return parse_rights(output, user)


def parse_rights(output: Output, user: str) -> Rights:
    for line in output.stdout.splitlines() if output.ok else ():
        name, level, accounts = [*line.split("|"), "", ""][:3]
        if name == user:
            return Rights(level in ("Operator", "Administrator"), frozenset(filter(None, accounts.split(","))))
    return Rights()


def _kinds(text: str) -> frozenset[Private] | None:
    """None if the text has no such setting. `cloud` hides nothing."""
    if not (setting := _PRIVATE_DATA.search(text)):
        return None
    return frozenset(kind for kind in Private if kind in setting[1].lower().split(","))
