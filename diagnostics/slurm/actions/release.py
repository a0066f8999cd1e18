"""Lets a held job be scheduled."""

import re
import shlex
from dataclasses import replace
from functools import partial

from diagnostics import hostlist
from diagnostics.actions import Action, Result, Target, Verified
from diagnostics.errors import BadInput
from diagnostics.masking import mask
from diagnostics.slurm.actions.trials import check_scontrol, trial_of
from diagnostics.slurm.client.job_parts import JobPart, read_job_parts
from diagnostics.transport.commands import Command, Output, Transport
from diagnostics.words import clip, count

MOST_JOBS = 100

_IDS = r"[0-9]+([_+][0-9]+|_\[[0-9,-]+])?"
_RELEASE = Command(
    "slurm.release",
    'scontrol release "$jobs"',
    {"jobs": f"{_IDS}(,{_IDS})*"},
    label="scontrol release",
    seconds=60,  # under Slurm's rate limit, scontrol waits its turn
    changes=True,
)
_TRIAL = trial_of(_RELEASE)

_ITEM = re.compile(r"(?:[^\s,\[]|\[[^\]]*\]?)+")
_RANGE = r"[0-9]{1,9}(?:-[0-9]{1,9}(?::[1-9][0-9]{0,8})?)?"
_NAME = re.compile(rf"([0-9]{{1,10}})(?:[_+]([0-9]{{1,9}}|\[{_RANGE}(?:,{_RANGE})*\]))?")


def _names(text: str) -> list[str]:
    """Jobs as squeue prints them: 12, 12_3, 12_[4-9%2] or 12+1."""
    names = list(dict.fromkeys(re.sub(r"%[0-9]+\]", "]", item.removeprefix("#")) for item in _ITEM.findall(text)))
    if wrong := [name for name in names if not _NAME.fullmatch(name)]:
        raise BadInput(f'"{clip(wrong[0], 60)}" is not a job id; write it like 4812, 4812_3 or 4812_[1-9].')
    if not 0 < len(names) <= MOST_JOBS:
        raise BadInput(f"Name from 1 to {MOST_JOBS} jobs, like 4812; an array's id stands for all its tasks.")
    return names


def _folded(parts: list[JobPart]) -> str:
    """As scontrol takes them, which is in brackets only for an array."""
    ids = [part.id for part in parts]
    return hostlist.fold(ids) if "_" in ids[0] else ",".join(sorted(ids))


def _target(name: str, parts: list[JobPart]) -> Target:
    if not parts:
        raise BadInput(f"Slurm lists no job {clip(name, 60)}; squeue shows those that are queued.")
    job = parts[0]
    target = Target(
        name=name, state=job.state.lower(), owner=job.user, account=job.account, job_name=clip(mask(job.name), 60)
    )
    if not (held := [part for part in parts if part.held]):
        return replace(target, refusal=f"it is {target.state}, not held, so there is nothing to release")
    several = f" ({count(len(held), 'task' if '_' in job.id else 'component')})" if len(held) > 1 else ""
    return replace(
        target,
        state=f"held{several}",
        reason="; ".join(sorted({part.reason for part in held})),
        handle=_folded(held),  # scontrol fails on a list that holds a finished task
    )


async def _precheck(transport: Transport, text: str) -> list[Target]:
    return [_target(name, parts) for name, parts in (await read_job_parts(transport, _names(text))).items()]


async def _send(transport: Transport, job: Target, note: str) -> Output:
    return (await transport.run([_RELEASE(jobs=job.handle)]))[0]


async def _verify(transport: Transport, targets: list[Target]) -> dict[str, Verified]:
    found = await read_job_parts(transport, [job.name for job in targets])
    return {name: _verified(parts) for name, parts in found.items() if parts}


def _verified(parts: list[JobPart]) -> Verified:
    if held := [part for part in parts if part.held]:
        return Verified(Result.FAILED, f"{clip(_folded(held), 100)} is held ({held[0].reason})")
    states = sorted({part.state.lower() for part in parts})
    if states == ["cancelled"]:
        return Verified(Result.FAILED, "it was cancelled")
    return Verified(Result.DONE, f"no longer held ({', '.join(states)})")


RELEASE = Action(
    id="release",
    title="Release",
    subject="job",
    question="Why may it run now?",
    precheck=_precheck,
    describe=lambda job, _: f"scontrol release {shlex.quote(job.handle)}",
    send=_send,
    verify=_verify,
    check=partial(check_scontrol, "release", _TRIAL, level="Operator"),
    commands=(_RELEASE, _TRIAL),
)
