"""Lets a held job be scheduled."""

import re
import shlex
from dataclasses import dataclass
from functools import partial

from diagnostics import hostlist
from diagnostics.actions import Action, Result, Target, Verified
from diagnostics.errors import BadInput
from diagnostics.slurm.actions.trials import check_scontrol, trial_of
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.table import columns, rows
from diagnostics.threads import compute
from diagnostics.transport.commands import NUMBER, Command, Output, Transport
from diagnostics.words import clip, count

MOST_JOBS = 100

_QUEUED = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_FIELDS = ("JobArrayID", "State", "PriorityLong", "Reason", "UserName", "Name")
# Without --array, squeue merges tasks that are held with tasks that are not.
_PARTS = Command(
    "slurm.job-parts",
    f'squeue --noheader --all --array --states=all {columns(_FIELDS)} -j "$job"',
    {"job": NUMBER},
    label="squeue",
    max_bytes=100_000_000,
)

_IDS = r"[0-9]+([_+][0-9]+|_\[[0-9,-]+])?"
_RELEASE = Command(
    "slurm.release", 'scontrol release "$jobs"', {"jobs": f"{_IDS}(,{_IDS})*"}, label="scontrol release", changes=True
)
_TRIAL = trial_of(_RELEASE)

_ITEM = re.compile(r"(?:[^\s,\[]|\[[^\]]*\]?)+")
_RANGE = r"[0-9]{1,9}(?:-[0-9]{1,9}(?::[1-9][0-9]{0,8})?)?"
_NAME = re.compile(rf"([0-9]{{1,10}})(?:[_+]([0-9]{{1,9}}|\[{_RANGE}(?:,{_RANGE})*\]))?")


@dataclass(frozen=True, slots=True)
class _Part:
    """A plain job, a task of an array, or a component of a heterogeneous job. In the order of _FIELDS."""

    id: str
    state: str
    priority: str
    reason: str
    user: str
    name: str

    @property
    def held(self) -> bool:
        return self.state in _QUEUED and self.priority == "0"


def _names(text: str) -> list[str]:
    """Jobs as squeue prints them: 12, 12_3, 12_[4-9%2] or 12+1."""
    names = list(dict.fromkeys(re.sub(r"%[0-9]+\]", "]", item) for item in _ITEM.findall(text)))
    if wrong := [name for name in names if not _NAME.fullmatch(name)]:
        raise BadInput(f'"{clip(wrong[0], 60)}" is not a job id; write it like 4812, 4812_3 or 4812_[1-9].')
    if not 0 < len(names) <= MOST_JOBS:
        raise BadInput(f"Name from 1 to {MOST_JOBS} jobs, like 4812; an array's id stands for all its tasks.")
    return names


async def _read(transport: Transport, names: list[str]) -> dict[str, list[_Part]]:
    """The parts that each name stands for: none, if Slurm does not list the job."""
    outputs = await transport.run([_PARTS(job=re.split("[_+]", name)[0]) for name in names])
    return {name: await compute(_parts, name, output) for name, output in zip(names, outputs, strict=True)}


def _parts(name: str, output: Output) -> list[_Part]:
    if "Invalid job id" in output.stderr:
        return []
    parts = [_Part(*row.values()) for row in rows(require(output), _FIELDS)]
    if not (some := re.fullmatch(r"([0-9]+[_+])(.*)", name)):
        return parts
    spans = re.findall(r"([0-9]+)(?:-([0-9]+))?(?::([0-9]+))?", some[2])
    wanted = [range(int(low), int(high or low) + 1, int(step or 1)) for low, high, step in spans]
    indexed = ((part, part.id.removeprefix(some[1])) for part in parts if part.id.startswith(some[1]))
    return [part for part, index in indexed if any(int(index) in span for span in wanted)]


def _folded(parts: list[_Part]) -> str:
    """As scontrol takes them, which is in brackets only for an array."""
    ids = [part.id for part in parts]
    return hostlist.fold(ids) if "_" in ids[0] else ",".join(sorted(ids))


def _target(name: str, parts: list[_Part]) -> Target:
    if not parts:
        raise BadInput(f"Slurm lists no job {clip(name, 60)}; squeue shows those that are queued.")
    if not (held := [part for part in parts if part.held]):
        state = parts[0].state.lower()
        return Target(name=name, state=state, refusal=f"it is {state}, not held, so there is nothing to release")
    job = held[0]
    several = f" ({count(len(held), 'task' if '_' in job.id else 'component')})" if len(held) > 1 else ""
    return Target(
        name=name,
        state=f'held{several}, {job.user}\'s job "{clip(job.name, 60)}"',
        reason="; ".join(sorted({part.reason for part in held})),
        handle=_folded(held),  # scontrol fails on a list that holds a finished task
    )


async def _precheck(transport: Transport, text: str) -> list[Target]:
    return [_target(name, parts) for name, parts in (await _read(transport, _names(text))).items()]


async def _send(transport: Transport, job: Target, note: str) -> Output:
    return (await transport.run([_RELEASE(jobs=job.handle)]))[0]


async def _verify(transport: Transport, targets: list[Target]) -> dict[str, Verified]:
    found = await _read(transport, [job.name for job in targets])
    return {name: _verified(parts) for name, parts in found.items() if parts}


def _verified(parts: list[_Part]) -> Verified:
    if held := [part for part in parts if part.held]:
        return Verified(Result.FAILED, f"{clip(_folded(held), 100)} is held ({held[0].reason})")
    states = sorted({part.state.lower() for part in parts})
    if states == ["cancelled"]:
        return Verified(Result.FAILED, "it was cancelled")
    return Verified(Result.DONE, f"no longer held ({', '.join(states)})")


RELEASE = Action(
    id="release",
    title="Release",
    question="Why may it run now?",
    precheck=_precheck,
    describe=lambda job, _: f"scontrol release {shlex.quote(job.handle)}",
    send=_send,
    verify=_verify,
    check=partial(check_scontrol, "release", _TRIAL, level="Operator"),
    commands=(_RELEASE, _TRIAL),
)
