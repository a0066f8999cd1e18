"""Slurm's own reason, where the rules do not account for it: either it is stale, or it knows more than they do."""

import re
from collections.abc import Iterator, Sequence

from diagnostics.findings import Confidence, Outlook
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.pending.model.facts import HIDDEN_LIMITS, HIDDEN_RESERVATIONS
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.model.placement import Placement
from diagnostics.slurm.pending.reasons import Reason, look_up
from diagnostics.words import clip

ORDINARY = ("None", "Priority", "Resources")
_CATCH_ALLS = ("job.partition-config", "job.partition-node-limit")  # Slurm uses these for faults of other kinds too


def reason_obstacles(job: Job, place: Placement, found: Sequence[Obstacle]) -> Iterator[Obstacle]:
    """`found` holds the obstacles in all of the job's partitions."""
    reason = look_up(job.reason)
    values = {"reason": clip(job.reason, 200), "explanation": reason.explanation if reason else ""}
    if not reason or reason.cause in ("job.unrecognised", "job.ended"):
        yield Obstacle("job.unrecognised", "reason", Outlook.UNKNOWN, values, confidence=Confidence.POSSIBLE)
    elif _accounted_for(reason, found) or _disproved(reason, job, place):
        return
    elif reason.code == "BadConstraints":
        yield Obstacle(reason.cause, "held", Outlook.BLOCKED, confidence=Confidence.LIKELY)
    elif reason.code in ("InvalidAccount", "InvalidQOS"):
        names = {"user": job.request.user, "account": job.request.account, "qos": job.request.qos or "(removed)"}
        yield Obstacle(reason.cause, "invalid", Outlook.BLOCKED, names)
    else:
        # A "never" that the numbers do not bear out is only believed when they could not be read.
        unconfirmed = reason.outlook is Outlook.NEVER and not place.facts.unread
        outlook = Outlook.UNKNOWN if unconfirmed else reason.outlook or Outlook.UNKNOWN
        yield Obstacle(reason.cause, "job.unrecognised/reason-only", outlook, values, confidence=Confidence.LIKELY)


def _accounted_for(reason: Reason, found: Sequence[Obstacle]) -> bool:
    if reason.code in ORDINARY or any(obstacle.cause == reason.cause for obstacle in found):
        return True
    enough = (Outlook.NEVER, Outlook.BLOCKED) if reason.cause in _CATCH_ALLS else (Outlook.NEVER,)
    return "invalid" not in reason.cause and any(obstacle.outlook in enough for obstacle in found)


def _disproved(reason: Reason, job: Job, place: Placement) -> bool:
    """Whether everything that could lie behind the reason was read and found in order."""
    facts = place.facts
    hidden = {unread.source for unread in facts.unread}
    if reason.cause in ("job.qos-limit", "job.assoc-limit"):
        if not facts.accounting or HIDDEN_LIMITS in hidden or "+" in job.id:
            return False
        modelled = re.search("Cpu|CPU|Mem|Node|GRES|Billing|License", reason.code) and place.charge_is_exact
        return bool(modelled or re.search("Jobs|Wall", reason.code))
    reservations = facts.reservations is not None and HIDDEN_RESERVATIONS not in hidden
    licences = [(facts.licences or {}).get(name) for name, _ in job.request.licences]
    return {
        "job.partition-time-limit": facts.partitions is not None,
        "job.partition-down": facts.partitions is not None,
        "job.partition-access": facts.partitions is not None and "group" not in job.reason,
        "job.nodes-unavailable": reason.code == "ReqNodeNotAvail" and reservations and bool(place.all_nodes),
        "job.maintenance": reservations,
        "job.licenses": all(one and not one.layered for one in licences) and bool(licences),
        "job.reservation": reason.code == "Reservation" and place.request.reservation in (facts.reservations or {}),
        "job.begin-time": job.eligible is not None,
        "job.dependency": True,
        "job.dependency-never": True,
        "job.held": True,
    }.get(reason.cause, False)
