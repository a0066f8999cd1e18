"""Reads the jobs that waiting jobs wait for. Each read takes the whole job table, so only those called for are made."""

from collections.abc import Sequence
from dataclasses import replace

from diagnostics.slurm.client.history import EARLIER_RUNS, parse_earlier_runs
from diagnostics.slurm.client.queue import (
    LOAD,
    PRIORITIES,
    READY,
    RUNNING,
    parse_load,
    parse_priorities,
    parse_ready,
    parse_running,
)
from diagnostics.slurm.client.users import is_word
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.rules.judge import Diagnosis
from diagnostics.transport.commands import Call, Output

_MOST_NARROW_READS = 4
_MOST_REQUEUED = 200


def queue_calls(diagnoses: Sequence[Diagnosis], facts: Facts, brief: bool) -> list[Call]:
    """A summary tells neither a job's place in the queue nor its earlier runs."""
    queued = [diagnosis.job for diagnosis in diagnoses if diagnosis.wait.in_queue]
    calls = [LOAD()] if queued else _holder_calls(diagnoses)
    if brief:
        return calls
    lists = sorted({job.request.partition for job in queued if all(map(is_word, job.request.partition.split(",")))})
    calls += [READY(partitions=partitions) for partitions in lists]
    if lists and facts.has("PriorityType", "priority/multifactor"):
        calls.append(PRIORITIES(partitions=",".join(dict.fromkeys(",".join(lists).split(",")))))
    requeued = sorted({diagnosis.job.family for diagnosis in diagnoses if diagnosis.job.restarts})[:_MOST_REQUEUED]
    if requeued and facts.has_slurmdbd and facts.flags_read:
        calls.append(EARLIER_RUNS(jobs=",".join(requeued)))
    return calls


def with_queue(facts: Facts, calls: Sequence[Call], outputs: Sequence[Output]) -> Facts:
    """The facts, and what the calls of `queue_calls` gave."""
    failed = {call.command: output for call, output in zip(calls, outputs, strict=True) if not output.ok}
    for call, output in zip(calls, outputs, strict=True):
        if call.command in failed:
            continue
        if call.command is LOAD:
            load = parse_load(output)
            facts = replace(facts, load=load, running=load.running)
        elif call.command is RUNNING:
            facts = replace(facts, running=(*(facts.running or ()), *parse_running(output)))
        elif call.command is READY:
            facts = replace(facts, ready=facts.ready | {dict(call.args)["partitions"]: parse_ready(output)})
        elif call.command is PRIORITIES:
            facts = replace(facts, priorities=parse_priorities(output))
        else:
            facts = replace(facts, earlier_runs=parse_earlier_runs(output))
    return replace(facts, unread=facts.unread + tuple(output.unread() for output in failed.values()))


def _holder_calls(diagnoses: Sequence[Diagnosis]) -> list[Call]:
    """One user's jobs are a narrow read. For more than a few users, the whole table costs less."""
    if not any(diagnosis.wait.holders for diagnosis in diagnoses):
        return []
    holders = {found.holders for diagnosis in diagnoses for found in diagnosis.obstacles if found.holders}
    owners = {owner for one in holders for owner in one.owners or [""]}
    few = len(owners) <= _MOST_NARROW_READS and all(map(is_word, owners))
    return [RUNNING(user=user) for user in (sorted(owners) if few else [""])]
