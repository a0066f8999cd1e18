"""`status` and `jobs`: a Slurm cluster at a glance, and one user's part in it."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from diagnostics import hostlist
from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.findings import Finding, Outlook, Report, Unread
from diagnostics.masking import mask
from diagnostics.slurm.client.fence import FENCE_PREFIX
from diagnostics.slurm.client.inventory import names_in
from diagnostics.slurm.client.jobs import ALL_JOBS, USER_JOBS, Job, parse_jobs
from diagnostics.slurm.client.queue import LOAD, RunningJob, parse_load
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.reservations import RESERVATIONS, parse_reservations
from diagnostics.slurm.client.usage import NodeUse, read_use
from diagnostics.status import Maintenance, Status, Usage, UserLoad, by_cause
from diagnostics.system import System
from diagnostics.threads import compute
from diagnostics.transport.commands import Call, Transport
from diagnostics.viewer import Private, Viewer
from diagnostics.words import clip, count, listed, moment

MAINTENANCE_HORIZON = timedelta(days=30)
_MOST_RUNNING_NAMED = 5

Part = TypeVar("Part")


async def status(system: System, transport: Transport, partition: str, viewer: Viewer) -> Status:
    """The nodes must be read. Any other part that fails is named as unread, and the rest is still shown."""
    unread: list[Unread] = []

    async def optional(source: str, reading: Awaitable[Part]) -> Part | None:
        try:
            return await reading
        except CannotAnswer as error:
            unread.append(Unread(source, str(error)))
            return None

    survey, partitions = await asyncio.gather(system.survey(), read_use(transport))
    if partition and (partition not in partitions or not viewer.sees(Private.PARTITIONS)):
        raise BadInput(f"Slurm shows no partition named {clip(partition, 60)}; sinfo lists them.")
    partitions = {partition: partitions[partition]} if partition else partitions
    nodes = {name: use for each in partitions.values() for name, use in each.nodes.items()}
    out = [node for node in survey.out if not partition or node.name in nodes]
    jobs, stuck, running, maintenance, black_holes = await asyncio.gather(
        optional("the queue", _read_jobs(transport, ALL_JOBS())),
        optional("why jobs wait", system.why_pending("", viewer)),
        optional("who holds the GPUs", _read_gpu_jobs(transport, nodes.values())),
        optional("reservations", _read_maintenance(transport, nodes.keys(), viewer)),
        optional("how jobs ended on each node", system.black_holes()),
    )
    unread += [each for report in (survey, stuck, black_holes) if report for each in report.unread]
    shown = [job for job in jobs or () if _counts(job, partition, viewer)]
    found = Status(
        read_at=survey.read_at,
        unread=tuple(dict.fromkeys(unread)),
        partition=partition,
        findings=tuple(_stuck_among(stuck.findings, shown)) if stuck else (),
        users=_users(shown, running or ()) if jobs is not None else None,
        all_jobs_shown=viewer.sees(Private.JOBS),
        maintenance=maintenance or (),
    )
    if viewer.sees(Private.PARTITIONS):
        found = replace(found, closed_partitions=tuple(name for name in partitions if not partitions[name].starts_jobs))
    if viewer.sees(Private.NODES):
        node_usage, gpu_usage = _usage(nodes, {node.name: node.gpus for node in out})
        failing = [name for each in black_holes.findings for name in each.subjects] if black_holes else []
        found = replace(
            found,
            nodes=node_usage,
            gpus=gpu_usage if gpu_usage.total else None,
            out=by_cause((node.name, node.cause, node.severity) for node in out),
            failing_jobs=tuple(name for name in failing if name in nodes),
        )
    return replace(found, headline=_headline(found, queue_judged=stuck is not None and jobs is not None))


async def jobs_of(system: System, transport: Transport, user: str, viewer: Viewer) -> Report:
    """Those that run are named in the detail, and those that wait have why-pending's findings."""
    waiting = await system.why_pending(f"user:{user}", viewer)  # which also refuses a user who is unknown or hidden
    jobs = [job for job in await _read_jobs(transport, USER_JOBS(user=user)) if _counts(job, "", viewer)]
    active = {job.family: job for job in jobs if job.active}
    started = list((active | {job.family: job for job in jobs if job.state == "RUNNING"}).values())
    scope = "" if viewer.sees_job(user) else " that you may see"
    if not started:
        return waiting if waiting.findings else replace(waiting, headline=f"{user} has no job in the queue{scope}.")
    sentences = [_running(job) for job in started[:_MOST_RUNNING_NAMED]]
    for word, suspended in {"running": False, "suspended": True}.items():
        if rest := [job.family for job in started[_MOST_RUNNING_NAMED:] if job.suspended == suspended]:
            sentences.append(f"Also {word}: {listed(rest)}.")
    load = _users(jobs, ())[0]
    paused = f"{load.suspended} suspended, " if load.suspended else ""
    headline = f"{user} has {count(load.running, 'job')} running, {paused}and {load.pending or 'none'} pending{scope}."
    return replace(waiting, headline=headline, detail=" ".join(sentences))


def _running(job: Job) -> str:
    name = f'Job {job.family} ("{clip(mask(job.name), 30)}")'
    if job.state != "RUNNING":
        return f"{name} is {job.state.lower()}."
    if "_" in job.id:
        return f"{name} is an array, and has tasks running."
    if "+" in job.id:
        return f"{name} is heterogeneous, and has parts running."
    until = f", until {moment(job.end)} at the latest" if job.end else ""
    return f"{name} is running on {clip(job.node_list, 40)}{until}."


async def _read_jobs(transport: Transport, call: Call) -> list[Job]:
    """why-pending makes the same call, so the two share one read."""
    [output] = await transport.run([call])
    return await compute(parse_jobs, require(output))


async def _read_gpu_jobs(transport: Transport, nodes: Collection[NodeUse]) -> Sequence[RunningJob]:
    if not any(node.gpus_in_use for node in nodes):
        return ()
    [output] = await transport.run([LOAD()])
    return (await compute(parse_load, require(output))).running


async def _read_maintenance(transport: Transport, nodes: Collection[str], viewer: Viewer) -> tuple[Maintenance, ...]:
    [output] = await transport.run([RESERVATIONS()])
    found = []
    for each in sorted(parse_reservations(require(output)).values(), key=lambda each: each.start):
        planned = "MAINT" in each.flags and not each.name.startswith(FENCE_PREFIX)
        if planned and each.overlaps(output.at, MAINTENANCE_HORIZON) and not names_in(each.hosts).isdisjoint(nodes):
            named = {"name": each.name, "nodes": each.hosts} if viewer.sees(Private.RESERVATIONS) else {}
            found.append(Maintenance(start=each.start, end=each.end, **named))
    return tuple(found)


def _counts(job: Job, partition: str, viewer: Viewer) -> bool:
    request = job.request
    here = not partition or partition in request.partition.split(",")
    return here and (job.pending or job.active) and viewer.sees_job(request.user, request.account)


def _stuck_among(findings: Sequence[Finding], jobs: Sequence[Job]) -> Iterator[Finding]:
    """A finding that is not about jobs, such as a stopped cloud fleet, holds for every partition."""
    families = {job.family for job in jobs}
    for finding in findings:
        if not finding.outlook:
            yield finding
        elif subjects := tuple(subject for subject in finding.subjects if subject in families):
            yield replace(finding, subjects=subjects)


def _users(jobs: Sequence[Job], gpu_jobs: Sequence[RunningJob]) -> tuple[UserLoad, ...]:
    running = _by_user(job for job in jobs if job.active and not job.suspended)
    suspended = _by_user(job for job in jobs if job.suspended)
    pending = _by_user(job for job in jobs if job.pending)
    shown, gpus = {job.id for job in jobs}, Counter[str]()
    for job in gpu_jobs:
        if job.id in shown:
            gpus[job.user] += job.tres.get("gres/gpu", 0)
    users = [
        UserLoad(user=user, running=running[user], suspended=suspended[user], pending=pending[user], gpus=gpus[user])
        for user in running + suspended + pending
    ]
    return tuple(sorted(users, key=lambda load: (-load.gpus, -load.running, load.user)))


def _by_user(jobs: Iterable[Job]) -> Counter[str]:
    """An array counts as one job, as it does in why-pending."""
    return Counter(user for user, _ in {(job.request.user, job.family) for job in jobs})


def _usage(nodes: Mapping[str, NodeUse], out: Mapping[str, int]) -> tuple[Usage, Usage]:
    """Of the nodes, and of the GPUs. `out` holds the GPUs of each node that is out."""
    by_node, by_gpu = Counter({"out": len(out)}), Counter[str]()
    for name, gpus in out.items():
        held = nodes[name].gpus_in_use if name in nodes else 0  # by the jobs of a node that is still draining
        by_gpu.update({"in_use": held, "out": gpus - held})
    for name in nodes.keys() - out.keys():
        use = nodes[name]
        by_node[use.activity] += 1
        by_gpu["in_use"] += use.gpus_in_use
        by_gpu["idle" if use.activity == "in_use" else use.activity] += use.gpus - use.gpus_in_use
    return Usage(**by_node), Usage(**by_gpu)


def _headline(found: Status, queue_judged: bool) -> str:
    """It claims nothing about a part that was not read."""
    parts = []
    if found.failing_jobs:
        parts.append(f"jobs keep failing on {hostlist.brief(found.failing_jobs)}")
    if found.nodes:
        total = count(found.nodes.total, "node")
        parts.append(f"{found.nodes.out:,} of {total} out" if found.nodes.out else f"none of {total} out")
    if found.closed_partitions:
        parts.append(f"{count(len(found.closed_partitions), 'partition')} closed")
    stuck = {
        job for each in found.findings if each.outlook in (Outlook.NEVER, Outlook.BLOCKED) for job in each.subjects
    }
    if not queue_judged:
        parts.append("the queue not read")
    elif stuck:
        parts.append(f"{count(len(stuck), 'job')} stuck")
    elif found.all_jobs_shown and not found.findings:
        parts.append("no job found stuck")
    return ", ".join(parts) or "little that I may show you"
