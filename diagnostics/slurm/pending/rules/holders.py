"""The running jobs that use up a limit or a licence."""

from dataclasses import replace
from itertools import accumulate

from diagnostics.findings import Confidence, Outlook
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.obstacles import Obstacle, by_end


def with_holders(obstacle: Obstacle, facts: Facts) -> Obstacle:
    """The obstacle with the jobs that it waits for, and the time by which enough of them have ended."""
    holders = obstacle.holders
    if not holders or facts.running is None:
        return obstacle
    qos_of = {name: partition.qos for name, partition in (facts.partitions or {}).items()}
    jobs = by_end(job for job in facts.running if holders.include(job, qos_of.get(job.partition, "")))
    if not jobs:
        doubt = "no running job that drainbot can see accounts for what is in use"
        return replace(obstacle, outlook=Outlook.UNKNOWN, confidence=Confidence.POSSIBLE, doubt=doubt)
    freed = accumulate(job.tres.get(holders.resource, 1) for job in jobs)
    last = next((job for job, total in zip(jobs, freed, strict=True) if total >= holders.excess), None)
    until = last.end if last and holders.excess else None
    return replace(obstacle, held_by=jobs, resources=(holders.resource or "cpu",), until=until)
