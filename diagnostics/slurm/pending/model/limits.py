"""Which QOS and association limits bind a request, as slurmctld's acct_policy.c decides it.

For each limit and each TRES the first level that sets it wins, not the smallest: the partition's QOS, the job's QOS
(OverPartQOS swaps the two), then the association. Grp limits are tested again on every account above.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from diagnostics.slurm.client.accounting import Accounting, Association, Cap, Caps, Qos
from diagnostics.slurm.client.jobs import Request
from diagnostics.slurm.pending.model.facts import FLAGS_UNREAD, Facts


class Measure(Enum):
    JOBS = auto()
    TIME = auto()
    TRES = auto()
    TRES_PER_NODE = auto()
    TRES_MINUTES = auto()


class LimitType(Enum):
    MAX = auto()  # for one job
    MIN = auto()
    CONCURRENT = auto()  # shared by running jobs, which give it back
    BUDGET = auto()  # spent for good


@dataclass(frozen=True, slots=True)
class Rule:
    setting: str  # as sacctmgr takes it
    measure: Measure
    kind: LimitType
    scope: str  # completes "allows 4 CPUs ..."


# By the name in assoc_mgr, in the order in which Slurm tests them.
RULES = {
    "GrpJobs": Rule("GrpJobs", Measure.JOBS, LimitType.CONCURRENT, "at once"),
    "GrpWall": Rule("GrpWall", Measure.TIME, LimitType.BUDGET, "in all"),
    "MaxJobsPA": Rule("MaxJobsPerAccount", Measure.JOBS, LimitType.CONCURRENT, "per account"),
    "MaxJobsPU": Rule("MaxJobsPerUser", Measure.JOBS, LimitType.CONCURRENT, "per user"),
    "MaxJobs": Rule("MaxJobs", Measure.JOBS, LimitType.CONCURRENT, "per user"),
    "MaxWallPJ": Rule("MaxWall", Measure.TIME, LimitType.MAX, "per job"),
    "GrpTRESMins": Rule("GrpTRESMins", Measure.TRES_MINUTES, LimitType.BUDGET, "in all"),
    "GrpTRES": Rule("GrpTRES", Measure.TRES, LimitType.CONCURRENT, "at once"),
    "GrpTRESRunMins": Rule("GrpTRESRunMins", Measure.TRES_MINUTES, LimitType.CONCURRENT, "at once"),
    "MaxTRESMinsPJ": Rule("MaxTRESMinsPerJob", Measure.TRES_MINUTES, LimitType.MAX, "per job"),
    "MaxTRESPJ": Rule("MaxTRESPerJob", Measure.TRES, LimitType.MAX, "per job"),
    "MaxTRESPN": Rule("MaxTRESPerNode", Measure.TRES_PER_NODE, LimitType.MAX, "per node"),
    "MinTRESPJ": Rule("MinTRESPerJob", Measure.TRES, LimitType.MIN, "per job"),
    "MaxTRESPA": Rule("MaxTRESPerAccount", Measure.TRES, LimitType.CONCURRENT, "per account"),
    "MaxTRESPU": Rule("MaxTRESPerUser", Measure.TRES, LimitType.CONCURRENT, "per user"),
    "MaxTRESRunMinsPA": Rule("MaxTRESRunMinsPerAccount", Measure.TRES_MINUTES, LimitType.CONCURRENT, "per account"),
    "MaxTRESRunMinsPU": Rule("MaxTRESRunMinsPerUser", Measure.TRES_MINUTES, LimitType.CONCURRENT, "per user"),
}
_SCALED = ("GrpTRES", "MaxTRESPJ")  # an association's limits that a QOS's LimitFactor multiplies


@dataclass(frozen=True, slots=True, kw_only=True)
class Limit:
    """One limit that binds the job."""

    name: str
    resource: str
    cap: Cap
    holder: Qos | Association
    owner: str  # in a sentence
    factor: float = 1
    doubt: str = ""

    @property
    def rule(self) -> Rule:
        return RULES[self.name]


def binding_limits(request: Request, facts: Facts, accounting: Accounting) -> Iterator[Limit]:
    own, shared = facts.qos(request.qos), facts.qos(facts.partition(request).qos)
    levels = [(own, f"QOS {own.name}")]
    if shared.name not in ("", own.name):
        position = 1 if "OverPartQOS" in own.flags else 0
        levels.insert(position, (shared, f"partition {request.partition}'s QOS {shared.name}"))
    unread = "" if facts.flags_read else FLAGS_UNREAD
    taken: set[tuple[str, str]] = set()
    for qos, owner in levels:
        for key, cap in _known(qos.caps_for(request.uid, request.account)):
            if key not in taken:
                doubt = unread if qos is not own and key in own.caps else ""
                yield Limit(name=key[0], resource=key[1], cap=cap, holder=qos, owner=owner, doubt=doubt)
            taken.add(key)
    if taken & {("MaxJobsPA", ""), ("MaxJobsPU", "")}:
        taken.add(("MaxJobs", ""))
    factor = next((qos.limit_factor for qos, _ in levels if qos.limit_factor is not None), None) or 1
    for limit in _of_associations(request, accounting):
        if (limit.name, limit.resource) in taken:
            continue
        if limit.name in _SCALED:
            yield replace(limit, cap=Cap(int(limit.cap.most * factor), limit.cap.used), factor=factor, doubt=unread)
        else:
            yield limit


def _of_associations(request: Request, accounting: Accounting) -> Iterator[Limit]:
    own = accounting.association(request.user, request.account, request.partition)
    lineage = accounting.lineage(request.account)
    for association in [own, *lineage] if own else lineage:
        for key, cap in _known(association.caps):
            shared = key[0].startswith("Grp")
            if not shared and association is not own:
                continue
            # The controller copies an account's Max limits down to its users. The highest that has it set it.
            sources = [above for above in lineage if not shared and above.caps.get(key, Cap(-1)).most == cap.most]
            source = sources[-1] if sources else association
            owner = (f"{source.user}'s association with " if source.user else "") + f"account {source.account}"
            yield Limit(name=key[0], resource=key[1], cap=cap, holder=association, owner=owner)


def _known(caps: Caps) -> list[tuple[tuple[str, str], Cap]]:
    order = list(RULES)
    return sorted((item for item in caps.items() if item[0][0] in RULES), key=lambda item: order.index(item[0][0]))
