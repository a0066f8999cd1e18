"""A made-up cluster and its jobs, for rules that the sandbox cannot stage. Its nodes are all busy."""

from datetime import UTC, datetime

from diagnostics.slurm.client.accounting import Accounting, Association, Qos
from diagnostics.slurm.client.inventory import NodeGroup
from diagnostics.slurm.client.jobs import Job, Request
from diagnostics.slurm.client.partitions import Partition
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.rules.judge import Judge
from diagnostics.slurm.pending.wording.job import job_findings
from diagnostics.viewer import UNRESTRICTED

NOW = datetime(2026, 3, 2, 3, tzinfo=UTC)
CPU_NODES = NodeGroup(hosts="c[1-8]", count=8, cpus=32, memory_mb=64000, state="allocated")
GPU_NODES = NodeGroup(
    hosts="g[1-2]", count=2, cpus=64, memory_mb=512000, gres={"gpu": 4, "gpu:a100": 4}, state="allocated"
)
CONFIG = {
    "AccountingStorageEnforce": "associations,limits,qos",
    "SelectTypeParameters": "CR_CORE_MEMORY",
    "SLURM_VERSION": "24.11.5",
    "ClusterName": "hpc",
}


def cluster(caps=None, groups=(CPU_NODES, GPU_NODES), partition=None, flags_read=True, **fields):
    associations = [
        Association(account="science"),
        Association(account="lab", parent="science"),
        Association(account="lab", user="alice", parent="lab"),
    ]
    accounting = Accounting(
        {"normal": Qos(name="normal", caps=caps or {})},
        {(one.user, one.account, ""): one for one in associations},
        flags_read=flags_read,
    )
    known = {"config": CONFIG, "reservations": {}, "accounting": accounting, "inventory": {"main": list(groups)}}
    return Facts(now=NOW, partitions={"main": Partition(name="main", **partition or {})}, **known | fields)


def job(number=7, reason="Priority", dependency="", name="x", **asked):
    request = {"user": "alice", "account": "lab", "qos": "normal", "partition": "main", "minutes": 60, "memory_mb": 100}
    times = dict.fromkeys(("submitted", "eligible", "start", "end", "deadline", "evaluated"))
    fixed = {"id": str(number), "number": number, "state": "PENDING", "priority": 5, "node_list": "", **times}
    return Job(name=name, reason=reason, dependency=dependency, request=Request(**request | asked), **fixed)


def explain(one, facts, *others, viewer=UNRESTRICTED):
    return job_findings(one.id, [one], Judge(facts, [one, *others]), viewer)


def owners_command(finding):
    return next(step.command for step in finding.next_steps if step.run_as == "alice")
