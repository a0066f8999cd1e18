"""Reads the partitions, nodes, reservations and limits that bear on some jobs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TypeVar

from diagnostics.findings import Unread
from diagnostics.slurm.client.accounting import (
    LIMITS,
    QOS_FLAGS,
    QOS_GRANTS,
    Accounting,
    parse_accounting,
    parse_grants,
)
from diagnostics.slurm.client.history import PAST_JOBS, parse_past_jobs_by_id
from diagnostics.slurm.client.inventory import (
    ACTIVE_FEATURES,
    INVENTORY,
    PARTITION_INVENTORY,
    NodeGroup,
    node_count,
    parse_inventory,
    with_active_features,
)
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.client.partitions import PARTITIONS, parse_partitions
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.client.reservations import (
    LICENCES,
    RESERVATIONS,
    parse_licences,
    parse_reservations,
)
from diagnostics.slurm.client.running_config import RUNNING_CONFIG, parse_running_config
from diagnostics.slurm.client.users import GROUPS, is_word, parse_groups
from diagnostics.slurm.pending.model.facts import HIDDEN_LIMITS, HIDDEN_RESERVATIONS, Facts
from diagnostics.threads import compute
from diagnostics.transport.commands import Call, Command, Output, Transport

_MOST_NAMED = 200

T = TypeVar("T")


async def read_facts(transport: Transport, jobs: Sequence[Job]) -> Facts:
    """Enough to tell whether anything stops these jobs: one round trip, or two if a partition lists groups."""
    users = sorted({job.request.user for job in jobs})
    partitions = {name for job in jobs for name in job.request.partition.split(",")}
    calls = [
        RUNNING_CONFIG(),
        PARTITIONS(),
        *_nodes_of(partitions, jobs),
        RESERVATIONS(),
        LIMITS(users=_owners(jobs)),
        QOS_FLAGS(),
    ]
    calls += [LICENCES()] if any(job.request.licences for job in jobs) else []
    facts = await compute(_parse_facts, await _run(transport, calls))
    facts = replace(facts, unread=facts.unread + _hidden(facts, jobs) + _unlisted(facts, partitions))
    named = ",".join(filter(is_word, users))
    if named and any(partition.groups.allowed for partition in (facts.partitions or {}).values()):
        [output] = await transport.run([GROUPS(users=named)])
        facts = replace(facts, groups=parse_groups(output))
        if len(facts.groups) < len(users):
            facts = replace(facts, unread=(*facts.unread, Unread("the owner's groups", output.why)))
    return facts


async def read_more(transport: Transport, facts: Facts, jobs: Sequence[Job], past_ids: Sequence[str]) -> Facts:
    """What only a stuck job needs: the partitions and QOS that it could move to, and accounting's records."""
    others = (facts.partitions or {}).keys() - facts.inventory if facts.inventory is not None else set()
    calls = _nodes_of(others, jobs) if others else []
    if facts.has_slurmdbd and facts.flags_read:  # a slurmdbd that hangs is waited for only once
        calls += [QOS_GRANTS(users=_owners(jobs))]
        calls += [PAST_JOBS(jobs=",".join(past_ids))] if past_ids else []
    outputs = await _run(transport, calls) if calls else {}
    facts = replace(facts, unread=facts.unread + tuple(out.unread() for out in outputs.values() if not out.ok))
    if (nodes := outputs.get(PARTITION_INVENTORY) or outputs.get(INVENTORY)) and nodes.ok:
        found = await compute(_inventory, nodes, outputs.get(ACTIVE_FEATURES), facts)
        facts = replace(facts, inventory=found | (facts.inventory or {}))
    if facts.accounting and QOS_GRANTS in outputs:
        grants = await compute(parse_grants, outputs[QOS_GRANTS], facts.config["ClusterName"])
        facts = replace(facts, accounting=replace(facts.accounting, grants=grants))
    return replace(facts, past_jobs=parse_past_jobs_by_id(outputs[PAST_JOBS]) if PAST_JOBS in outputs else {})


def _named(names: Collection[str]) -> str:
    """Empty, which reads them all, if there are too many to name or one cannot be."""
    return ",".join(sorted(names)) if len(names) <= _MOST_NAMED and all(map(is_word, names)) else ""


def _owners(jobs: Sequence[Job]) -> str:
    return _named({job.request.user for job in jobs})


def _nodes_of(partitions: Collection[str], jobs: Sequence[Job]) -> list[Call]:
    nodes = PARTITION_INVENTORY(partitions=named) if (named := _named(partitions)) else INVENTORY()
    return [nodes, ACTIVE_FEATURES()] if any(job.request.features for job in jobs) else [nodes]


async def _run(transport: Transport, calls: Sequence[Call]) -> dict[Command, Output]:
    return {call.command: output for call, output in zip(calls, await transport.run(calls), strict=True)}


def _parse_facts(outputs: dict[Command, Output]) -> Facts:
    unread: list[Unread] = []

    def parsed(command: Command, parse: Callable[[Output], T]) -> T | None:
        output = outputs.get(command)
        if output and not output.ok:
            unread.append(output.unread())
        return parse(output) if output and output.ok else None

    facts = Facts(now=outputs[RUNNING_CONFIG].at, config=parse_running_config(require(outputs[RUNNING_CONFIG])))
    flags = outputs[QOS_FLAGS]
    accounting: Accounting | None = Accounting(flags_read=True)
    if facts.has_slurmdbd:
        accounting = parsed(LIMITS, lambda limits: parse_accounting(limits, flags))
        unread += [] if flags.ok else [Unread("QOS flags and permissions (slurmdbd)", flags.why)]
    facts = replace(facts, partitions=parsed(PARTITIONS, parse_partitions))
    nodes = PARTITION_INVENTORY if PARTITION_INVENTORY in outputs else INVENTORY
    active = parsed(ACTIVE_FEATURES, lambda output: output)
    return replace(
        facts,
        inventory=parsed(nodes, lambda output: _inventory(output, active, facts)),
        reservations=parsed(RESERVATIONS, parse_reservations),
        licences=parsed(LICENCES, parse_licences),
        accounting=accounting,
        unread=tuple(unread),
    )


def _inventory(nodes: Output, active: Output | None, facts: Facts) -> dict[str, list[NodeGroup]]:
    inventory = parse_inventory(nodes)
    if active and active.ok and "NodeFeaturesPlugins" not in facts.config:  # a plugin switches features on itself
        inventory = with_active_features(inventory, active)
    # Up to 22.05 sinfo leaves out cloud nodes that are powered down, and the rest must not pass for the whole.
    totals = {name: partition.total_nodes for name, partition in (facts.partitions or {}).items()}
    return {name: groups for name, groups in inventory.items() if node_count(groups) >= totals.get(name, 0)}


def _unlisted(facts: Facts, partitions: set[str]) -> tuple[Unread, ...]:
    why = "sinfo lists only some, as it does with powered-down cloud nodes and FUTURE nodes"
    names = partitions - facts.inventory.keys() if facts.inventory is not None else ()
    return tuple(Unread(f"the nodes of partition {name}", why) for name in sorted(names))


def _hidden(facts: Facts, jobs: Sequence[Job]) -> tuple[Unread, ...]:
    """PrivateData drops these rows without a word."""
    why = "hidden by PrivateData unless drainbot's account has AdminLevel=Operator"
    hidden = []
    if facts.has("PrivateData", "usage") and facts.accounting:
        visible = {user for user, _, _ in facts.accounting.associations}
        if not visible >= {"", *(job.request.user for job in jobs)}:
            hidden.append(Unread(HIDDEN_LIMITS, why))
    if facts.has("PrivateData", "reservations") and not facts.reservations:
        hidden.append(Unread(HIDDEN_RESERVATIONS, why))
    return tuple(hidden)
