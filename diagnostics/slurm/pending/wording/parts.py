"""The records of an array or a heterogeneous job, in groups that are told as one."""

from collections.abc import Sequence

from diagnostics.findings import rank
from diagnostics.slurm.pending.rules.judge import Diagnosis, Judge

_MOST_NAMED = 200

Part = list[Diagnosis]


def parts_of(diagnoses: Sequence[Diagnosis]) -> list[Part]:
    """The worst first."""
    parts: dict[object, Part] = {}
    for diagnosis in diagnoses:
        job, causes = diagnosis.job, tuple(found.identity for found in diagnosis.obstacles)
        parts.setdefault((job.id if "+" in job.id else "", diagnosis.request, job.dependency, causes), []).append(
            diagnosis
        )

    def worst_first(part: Part) -> tuple[int, bool, bool]:
        first = part[0].first
        return rank(first.outlook), first.in_queue, not first.held_by

    return sorted(parts.values(), key=worst_first)


def handle_of(part: Part, judge: Judge) -> str:
    """An update to a whole array fails on its tasks that have started, so those are left out."""
    job = part[0].job
    whole = len(part) == len(judge.queue.families[job.family]) and (len(part) > 1 or "[" in job.id)
    return job.family if whole else ",".join(diagnosis.job.handle for diagnosis in part[:_MOST_NAMED])
