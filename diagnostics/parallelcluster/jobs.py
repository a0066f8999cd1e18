"""Links a waiting job to whatever keeps ParallelCluster from launching its nodes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from diagnostics import hostlist
from diagnostics.causes import catalogue
from diagnostics.findings import Finding, Outlook, Report, rank
from diagnostics.parallelcluster.head import Head
from diagnostics.parallelcluster.troubles import BLOCK_INACTIVE, fleet_troubles, group
from diagnostics.slurm.client.inventory import INVENTORY, parse_inventory
from diagnostics.slurm.client.jobs import ALL_JOBS, JOB, Job, family_of, parse_jobs
from diagnostics.slurm.client.nodes import Node, read_nodes
from diagnostics.slurm.client.replies import require
from diagnostics.slurm.pending.wording.job import verdict_on
from diagnostics.slurm.pending.wording.summaries import headline
from diagnostics.threads import compute
from diagnostics.transport.commands import Transport
from diagnostics.words import listed

_NO_NODES = ("job.nodes-unavailable", "job.partition-down")  # ParallelCluster may be the whole reason for these
_FEW_NODES = ("job.resources", "job.starting")  # and a part of it for these
_STUCK = (Outlook.NEVER, Outlook.BLOCKED)
_OUTLOOKS = {
    "pcluster.insufficient-capacity": Outlook.WAITING,
    "pcluster.unhealthy-node": Outlook.WAITING,
    BLOCK_INACTIVE: Outlook.UNKNOWN,  # it may be still to begin, or over
}


@dataclass(frozen=True, slots=True)
class Candidates:
    """Where the jobs could run."""

    hosts: Mapping[str, str] = field(default_factory=dict)  # job: a hostlist
    nodes: Mapping[str, Node] = field(default_factory=dict)

    def among(self, hosts: str) -> list[Node]:
        return [self.nodes[name] for name in hostlist.expand(hosts)]


async def read_candidates(transport: Transport, report: Report) -> Candidates:
    subjects = {name for finding in report.findings if _may_start(finding) for name in finding.subjects}
    families = {family_of(subject) for subject in subjects}
    if not families:
        return Candidates()
    listing = JOB(job=families.pop()) if len(families) == 1 else ALL_JOBS()
    queue, sinfo = map(require, await transport.run([listing, INVENTORY()]))
    members = {name: ",".join(row.hosts for row in rows) for name, rows in parse_inventory(sinfo).items()}
    jobs = await compute(parse_jobs, queue)
    by_id = {job.family: job for job in jobs} | {job.id: job for job in jobs}
    hosts = {name: _hosts(job, members) for name in subjects if (job := by_id.get(name) or by_id.get(family_of(name)))}
    wanted = ",".join(set(hosts.values()) - {""})
    return Candidates(hosts, {node.name: node for node in await read_nodes(transport, wanted)} if wanted else {})


def link(report: Report, candidates: Candidates, head: Head) -> Report:
    """After a job's first finding come those of its nodes, with the job as their subject."""
    findings: list[Finding] = []
    unseen = dict(candidates.hosts)
    for finding in report.findings:
        alike: defaultdict[str, list[str]] = defaultdict(list)
        for job in finding.subjects:
            alike[unseen.pop(job, "")].append(job)
        linked = [
            _linked(replace(finding, subjects=tuple(jobs)), candidates.among(hosts), head)
            for hosts, jobs in alike.items()
        ]
        # A finding that sums up jobs with different nodes stays whole.
        findings += linked[0] if len(linked) == 1 else [finding, *(cause for _, *causes in linked for cause in causes)]
    linked_report = replace(report, findings=tuple(findings), unread=report.unread + head.unread)
    if not report.pending_jobs or (_outlooks(findings) == _outlooks(report.findings) and not fleet_troubles(head)):
        return linked_report
    # Only the stuck jobs are all in the report, so only those can be counted again.
    stuck = Counter(outlook for outlook in _outlooks(findings).values() if outlook in _STUCK)
    return replace(linked_report, headline=headline(report.pending_jobs, stuck))


def _outlooks(findings: Sequence[Finding]) -> dict[str, Outlook]:
    """Each job's, from its first finding."""
    return {job: found.outlook for found in reversed(findings) if found.outlook for job in found.subjects}


def _linked(job: Finding, nodes: Sequence[Node], head: Head) -> list[Finding]:
    groups = group(nodes, head)
    explained = {node.name for members in groups.values() for node in members}
    causes = sorted(
        (trouble.finding(head, [node.name for node in members]) for trouble, members in groups.items()),
        key=lambda cause: rank(cause.severity),
    )
    blocks = job.cause == "job.maintenance" and any(cause.cause == BLOCK_INACTIVE for cause in causes)
    direct = blocks or job.cause in _NO_NODES
    everywhere = len(explained) == len(nodes)
    if not causes or not (direct or everywhere or job.cause in _FEW_NODES):
        return [job]
    outlook = min((_OUTLOOKS.get(cause.cause, Outlook.BLOCKED) for cause in causes), key=rank)
    if direct and all(node.name in explained for node in nodes if node.out):
        # Slurm's own remedies, such as a resume or State=UP, would be undone within a minute.
        job = replace(_retold(job, outlook, causes[0]), next_steps=(), actions=())
    elif everywhere and job.outlook and rank(outlook) < rank(job.outlook):
        job = _retold(job, outlook, causes[0])
    return [job, *(replace(cause, subjects=job.subjects, resume=None, outlook=job.outlook) for cause in causes)]


def _retold(job: Finding, outlook: Outlook, cause: Finding) -> Finding:
    """The verdict gives the deeper cause, and Slurm's own account becomes the detail."""
    several = len(job.subjects) > 1
    who = f"{'Jobs' if several else 'Job'} {listed(job.subjects, most=4)}"
    detail = f"As Slurm sees it: {catalogue()[job.cause].title}. {job.detail}".strip()
    return replace(job, summary=f"{verdict_on(who, outlook, several)}. {cause.summary}", detail=detail, outlook=outlook)


def _may_start(finding: Finding) -> bool:
    return finding.cause == "job.starting" or finding.outlook not in (None, Outlook.NEVER)


def _hosts(job: Job, members: Mapping[str, str]) -> str:
    partitions = filter(None, map(members.get, job.request.partition.split(",")))
    return job.node_list or job.request.required or ",".join(partitions)
