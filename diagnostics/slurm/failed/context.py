"""Reads what surrounds a failure. The cause decides what is worth reading."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from diagnostics import hostlist
from diagnostics.errors import Refusal
from diagnostics.findings import Blame, Severity, Unread
from diagnostics.slurm.client import runs as sacct
from diagnostics.slurm.client.accounting import LIMITS, QOS_FLAGS, parse_accounting
from diagnostics.slurm.client.events import NODE_EVENTS, has_no_accounting, parse_events
from diagnostics.slurm.client.inventory import PARTITION_INVENTORY, parse_inventory
from diagnostics.slurm.client.nodes import NODES, parse_nodes
from diagnostics.slurm.client.partitions import PARTITIONS, Partition, parse_partitions
from diagnostics.slurm.client.runs import Run, parse_accounted
from diagnostics.slurm.client.units import UNLIMITED
from diagnostics.slurm.client.users import is_word
from diagnostics.slurm.failed.case import Case, Ceilings, Context, Verdict
from diagnostics.slurm.failed.kernel import KERNEL_ERRORS, parse_kernel_errors
from diagnostics.slurm.failed.logs import read_cases
from diagnostics.slurm.failed.same_work import fails_alike
from diagnostics.slurm.failed.witnesses import SHARED_SERVICES, suspects
from diagnostics.slurm.node.health import probe_nodes
from diagnostics.threads import compute
from diagnostics.transport.commands import Output, Transport, Unreachable

MOST_PROBED = 32
_AROUND = timedelta(hours=6)  # how far from the failure other runs are compared with it
_STILL_THE_SAME = timedelta(hours=24)  # after that, what a probe finds says little about the failure
_LONGEST_WAIT = timedelta(minutes=45)  # ranks wait 30 minutes by default for one that has died
_AT_ONCE = timedelta(minutes=2)
_KERNEL_LAGS = timedelta(minutes=1)  # an error may be logged just after the end of the job
_MOST_USERS = 5
_NOT_IN_KERNEL_LOG = frozenset(f"failure.{name}" for name in ("not-found", "permission", "output-file", "disk-full"))


async def read_context(
    transport: Transport, case: Case, verdict: Verdict, siblings: Sequence[Run], now: datetime
) -> Context:
    run, context = case.run, Context(runs=tuple(siblings))
    if verdict.cause == "failure.cancelled":
        return replace(context, canceller=await _user_name(transport, run))
    if verdict.cause in ("failure.time-limit", "failure.out-of-memory", "failure.killed"):
        context = replace(context, ceilings=await read_ceilings(transport, run))
    about_nodes = verdict.doubts_nodes or verdict.blame is Blame.NODE
    if not (run.start and run.end and (about_nodes or verdict.cause == "failure.preempted")):
        return context
    names = verdict.nodes or suspects(case)
    probed = names if about_nodes and verdict.cause != "failure.node-failure" else ()
    records, kernel, probe, simultaneous = await asyncio.gather(
        _read_records(transport, run, names, run.start - _AROUND, run.end + _AROUND),
        _read_kernels(
            transport,
            () if verdict.cause in _NOT_IN_KERNEL_LOG else probed[:MOST_PROBED],
            max(run.start, run.end - _LONGEST_WAIT),
            run.end,
        ),
        _probe(transport, probed if now - run.end < _STILL_THE_SAME else ()),
        _read_simultaneous(transport, run, run.end) if verdict.cause in SHARED_SERVICES else _nothing(),
    )
    told = {each.why for each in probe.unread}  # such as a refused login
    return replace(
        records,
        runs=(*records.runs, *siblings),
        ceilings=context.ceilings,
        kernel=kernel.kernel,
        faults=probe.faults,
        passed=probe.passed,
        simultaneous=simultaneous.simultaneous,
        unread=(*records.unread, *probe.unread, *(each for each in kernel.unread if each.why not in told)),
    )


async def read_ceilings(transport: Transport, run: Run) -> Ceilings:
    if not (is_word(run.partition) and is_word(run.user)):
        return Ceilings()
    calls = [PARTITIONS(), PARTITION_INVENTORY(partitions=run.partition), LIMITS(users=run.user), QOS_FLAGS()]
    partitions, inventory, limits, flags = await transport.run(calls)
    partition = parse_partitions(partitions).get(run.partition, Partition(name=run.partition))
    groups = parse_inventory(inventory).get(run.partition, []) if inventory.ok else []
    accounting = parse_accounting(limits, flags)
    qoses = [qos.caps for name in (partition.qos, run.qos) if (qos := accounting.qoses.get(name))]
    association = accounting.association(run.user, run.account, run.partition)
    tables = [*qoses, association.caps] if association else qoses

    def first_cap(*names: str, resource: str = "") -> int:
        """Slurm takes a limit from the first of these that sets it."""
        found = (caps[name, resource].most for caps in tables for name in names if (name, resource) in caps)
        return next(found, UNLIMITED)

    largest = max((group.memory_mb for group in groups), default=UNLIMITED)
    per_job = first_cap("MaxTRESPJ", resource="mem")
    return Ceilings(
        minutes=min(partition.max_minutes, first_cap("MaxWallPJ")),
        memory_mb=min(
            largest,
            partition.max_memory_mb or UNLIMITED,
            first_cap("MaxTRESPN", resource="mem"),
            per_job if per_job == UNLIMITED else per_job // (len(run.nodes) or 1),
        ),
    )


async def _user_name(transport: Transport, run: Run) -> str:
    """Of whoever cancelled it, if that was not its owner."""
    if not run.cancelled_by.isdecimal() or run.cancelled_by == run.uid:
        return ""
    [name] = await transport.run([sacct.USER_NAME(uid=run.cancelled_by)])
    return name.stdout.strip() if name.ok else ""


async def _read_records(
    transport: Transport, run: Run, names: Sequence[str], start: datetime, end: datetime
) -> Context:
    nodes, window = hostlist.fold(names), _window(start, end)
    shown, events, there = await transport.run(
        [NODES(nodes=nodes), NODE_EVENTS(nodes=nodes), sacct.NODE_RUNS(nodes=nodes, **window)]
    )
    neighbours = await compute(parse_accounted, there)
    others = (other.user for other in neighbours if fails_alike(other, run))
    users = [user for user in dict.fromkeys((run.user, *others)) if is_word(user)][:_MOST_USERS]
    theirs = await transport.run([sacct.USER_RUNS(users=",".join(users), **window)]) if users and there.ok else []
    found = [*neighbours, *(await compute(parse_accounted, theirs[0]) if theirs else ())]
    unread = [output.unread() for output in (shown, events) if _is_missed(output)]
    unread += [Unread("other jobs on its nodes", output.why) for output in (there, *theirs) if _is_missed(output)]
    return Context(
        runs=tuple({(each.id, each.start): each for each in found}.values()),
        nodes={node.name: node for node in parse_nodes(shown)},
        outages=tuple(parse_events(events)),
        unread=tuple(unread),
    )


async def _read_kernels(transport: Transport, names: Sequence[str], start: datetime, end: datetime) -> Context:
    end += _KERNEL_LAGS

    async def one(node: str) -> Context:
        try:
            [output] = await transport.run([KERNEL_ERRORS(**_window(start, end))], node)
        except Unreachable as error:
            return Context(unread=(Unread(f"kernel log on {node}", str(error)),))
        events = tuple(parse_kernel_errors(output, node, start, end))
        return Context(kernel=events, unread=() if output.ok else (output.unread(),))

    reads = await asyncio.gather(*map(one, names))
    events = sorted((event for read in reads for event in read.kernel), key=lambda event: event.at)
    return Context(kernel=tuple(events), unread=tuple(unread for read in reads for unread in read.unread)[:1])


async def _probe(transport: Transport, names: Sequence[str]) -> Context:
    if not names:
        return Context()
    try:
        report = await probe_nodes(transport, names[:MOST_PROBED])
    except Refusal as error:
        return Context(unread=(Unread(f"a probe of {hostlist.brief(names)}", str(error)),))
    left = names[MOST_PROBED:]
    unprobed = (Unread(hostlist.brief(left), f"only {MOST_PROBED} nodes are probed for one job"),) if left else ()
    faults = tuple(each for each in report.findings if each.severity in (Severity.CRITICAL, Severity.FAULT))
    return Context(faults=faults, passed=report.passed, unread=report.unread[:2] + unprobed)


async def _read_simultaneous(transport: Transport, run: Run, end: datetime) -> Context:
    """One failure for each of a few other users. Their logs are judged, and never quoted."""
    [output] = await transport.run([sacct.FAILED_RUNS(**_window(end - _AT_ONCE, end + _AT_ONCE))])
    elsewhere = [
        other
        for other in await compute(parse_accounted, output)
        if other.user != run.user and other.end and set(other.nodes).isdisjoint(run.nodes)
    ]
    elsewhere.sort(key=lambda other: abs((other.end or end) - end))
    return Context(simultaneous=tuple(await read_cases(transport, elsewhere[:6])))


async def _nothing() -> Context:
    return Context()


def _window(start: datetime, end: datetime) -> dict[str, str]:
    return {"start": str(int(start.timestamp())), "end": str(int(end.timestamp()))}


def _is_missed(output: Output) -> bool:
    """A site without accounting is told so once, elsewhere."""
    return not output.ok and not has_no_accounting(output)
