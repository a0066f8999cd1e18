"""What a job's owner can change with `scontrol update`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import Request
from diagnostics.words import count


class Quantity(StrEnum):
    """A part of a request that can be made smaller or larger."""

    TIME = "time"
    CPUS = "cpus"
    NODES = "nodes"
    MEMORY = "memory"
    GRES = "gres"
    LICENCES = "licences"


@dataclass(frozen=True, slots=True)
class JobUpdate:
    """An update that the job's owner may make."""

    text: str  # "lower its time limit to 4 hours"
    settings: Mapping[str, object] = field(default_factory=dict)  # for scontrol update
    edits: Mapping[str, object] = field(default_factory=dict)  # the same, as fields of a Request
    release: bool = False
    drawback: bool = False  # the job would be open to preemption, or cost more


def time_limit(request: Request, minutes: int) -> JobUpdate:
    settings = {"TimeLimit": units.clock(minutes)}
    if request.min_minutes > minutes:
        settings["TimeMin"] = settings["TimeLimit"]
    edits = {"minutes": minutes, "min_minutes": min(request.min_minutes, minutes)}
    return JobUpdate(f"lower its time limit to {units.span(minutes)}", settings, edits)


def exact_nodes(nodes: int) -> JobUpdate:
    edits = {"nodes": nodes, "max_nodes": nodes}
    return JobUpdate(f"run it on {count(nodes, 'node')}", {"NumNodes": f"{nodes}-{nodes}"}, edits)
