"""Reads and judges in turn: each judgement says what more is worth reading."""

import asyncio
from dataclasses import replace

from diagnostics.slurm.client.dependencies import conditions
from diagnostics.slurm.client.history import SCRIPT_OPTIONS
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.client.records import read_records
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.reading.cluster import read_facts, read_more
from diagnostics.slurm.pending.reading.queue import queue_calls, with_queue
from diagnostics.slurm.pending.rules.exemptions import might_be_exempt
from diagnostics.slurm.pending.rules.judge import Diagnosis, Judge
from diagnostics.threads import compute
from diagnostics.transport.commands import Call, Output, Transport

_MOST_PAST_JOBS = 200
_MOST_RIVALS = 20
_MOST_SCRIPTS = 20  # each is a call to the controller


async def informed_judge(transport: Transport, jobs: list[Job], brief: bool = False) -> Judge:
    """A judge that has diagnosed the jobs. One that is kept from free nodes may be behind a job that cannot start."""
    judge = await _informed(transport, jobs, brief)
    kept_out = [diagnosis.first for diagnosis in judge.diagnoses(jobs) if not diagnosis.first.resources]
    rivals = {
        plan.family for found in kept_out for plan in found.behind if "+" in plan.id
    } - judge.queue.families.keys()
    if not rivals:
        return judge
    reads = await read_records(transport, sorted(rivals)[:_MOST_RIVALS])
    return await _informed(transport, jobs + [job for read in reads.values() for job in read.jobs], brief)


async def _informed(transport: Transport, jobs: list[Job], brief: bool) -> Judge:
    return await compute(_judged, await _all_facts(transport, jobs, brief), jobs, brief)


async def _all_facts(transport: Transport, jobs: list[Job], brief: bool) -> Facts:
    pending = [job for job in jobs if job.pending]
    facts = await read_facts(transport, pending)
    diagnoses = (await compute(_judged, facts, jobs, True)).diagnoses(jobs)
    calls = queue_calls(diagnoses, facts, brief)
    facts, outputs = await asyncio.gather(_for_stuck(transport, facts, pending, diagnoses), _run(transport, calls))
    return await compute(with_queue, facts, calls, outputs)


async def _for_stuck(transport: Transport, facts: Facts, jobs: list[Job], diagnoses: list[Diagnosis]) -> Facts:
    stuck = [one for one in diagnoses if (one.first.stuck and not one.first.in_queue) or one.request.time_exempt]
    if not stuck:
        return facts
    past_ids = sorted({job_id for diagnosis in stuck for job_id in _records_wanted(diagnosis)})[:_MOST_PAST_JOBS]
    doubted = sorted({diagnosis.job.family for diagnosis in stuck if _might_be_exempt(diagnosis)})[:_MOST_SCRIPTS]
    facts, scripts = await asyncio.gather(
        read_more(transport, facts, jobs, past_ids), _run(transport, [SCRIPT_OPTIONS(job=job) for job in doubted])
    )
    return replace(facts, script_options={job: script.stdout for job, script in zip(doubted, scripts, strict=True)})


async def _run(transport: Transport, calls: list[Call]) -> list[Output]:
    return await transport.run(calls) if calls else []


def _judged(facts: Facts, jobs: list[Job], brief: bool) -> Judge:
    judge = Judge(facts, jobs, brief)
    judge.diagnoses(jobs)
    return judge


def _records_wanted(diagnosis: Diagnosis) -> list[str]:
    """Its own, if how it was submitted could change the diagnosis, and those of parents that failed it."""
    parents = [found.target for found in conditions(diagnosis.job) if found.failed and found.target]
    return [diagnosis.job.family, *parents] if _might_be_exempt(diagnosis) else parents


def _might_be_exempt(diagnosis: Diagnosis) -> bool:
    return diagnosis.request.time_exempt or any(might_be_exempt(diagnosis.job, found) for found in diagnosis.obstacles)
