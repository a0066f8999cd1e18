"""What a node's reasons ask of a resume: a person's consent, or proof that probes cannot give."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from diagnostics.causes import cause
from diagnostics.findings import Confidence, Evidence, Resume, Severity
from diagnostics.slurm.client.events import outages
from diagnostics.slurm.client.fence import FENCE_PREFIX
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.checks.mounts import mount_points
from diagnostics.slurm.node.checks.scripts import SCRIPT_OF, failed_script
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.slurm.node_reasons import APPENDED, cause_of
from diagnostics.system import PastReason
from diagnostics.words import age, clip, listed, moment

# The probes measure these, so the reason itself adds nothing.
MEASURABLE = frozenset(
    {
        "net.name-resolution",
        "node.cpu-topology",
        "node.disk-full",
        "node.gres-count",
        "node.invalid-registration",
        "node.kill-task-failed",
        "node.low-memory",
        "node.low-tmp-disk",
        "node.not-responding",
        "node.reboot-timeout",
        "node.resume-timeout",
    }
)
_RELAPSE_SPAN = timedelta(days=7)
_TIMES_FOR_ONE_CAUSE, _TIMES_FOR_ANY = 3, 4


def reason_evidence(past: PastReason) -> Evidence:
    by = f" by {past.reason_by}" if past.reason_by else ""
    return Evidence(f"reason on {past.node}, set{by} {moment(past.start)}", past.reason)


def check_reasons(case: Case) -> Iterator[Observation]:
    node = case.node
    state = (Evidence(f"state of {node.name}", "+".join([node.base, *sorted(node.flags)])),)
    if node.flags & {"REBOOT_REQUESTED", "REBOOT_ISSUED"}:
        wording = "issued" if "REBOOT_ISSUED" in node.flags else "requested"
        yield Observation("node.reboot-pending", wording, {}, state, Resume.ASK_OWNER)
    if "MAINTENANCE" in node.flags:
        yield _reserved(case, state)
    seen = set()
    for position, whole in enumerate(case.history.reasons):
        # What Slurm has appended is one reason, and what it was appended to is another.
        for past in (whole, replace(whole, reason=APPENDED.sub("", whole.reason))):
            if (found := _judge(case, past, overwritten=position > 0)) and found.key not in seen:
                seen.add(found.key)
                yield replace(found, evidence=(reason_evidence(whole), *found.evidence))


def _reserved(case: Case, evidence: tuple[Evidence, ...]) -> Observation:
    if reservation := case.history.reservation:
        whose = listed(sorted(reservation.users.allowed | reservation.accounts.allowed)) or "nobody by name"
        evidence += (Evidence("scontrol show reservation", f"{reservation.name}, for {whose}"),)
        if reservation.name.startswith(FENCE_PREFIX):
            values = {"since": moment(reservation.start), "reservation": reservation.name}
            return Observation("node.fenced", "testing", values, evidence, Resume.ASK_OWNER)
    return Observation("node.maintenance", "reserved", {}, evidence, Resume.ASK_OWNER)


def _judge(case: Case, past: PastReason, *, overwritten: bool) -> Observation | None:
    known = cause_of(past.reason, past.reason_by)
    if known in MEASURABLE or known == "node.reboot-pending":
        return None
    if known == "node.admin-drain":
        values = {"who": past.reason_by or "somebody", "reason": clip(APPENDED.sub("", past.reason), 300)}
        wording = "overwritten" if overwritten else "quoted"
        return Observation(known, wording, values, resume=Resume.ASK_OWNER, private=overwritten)
    if not _is_fault(past):
        return None if overwritten else Observation(known, resume=Resume.ASK_OWNER)
    if known in SCRIPT_OF:
        return failed_script(case, known, past)
    if known == "node.health-check":
        return _failed_health_check(case, past)
    if known == "node.unexpected-reboot":
        return Observation(known, "rebooted", {"controller": case.control.name}, resume=Resume.READY)
    errors = case.host.log("slurmd").since(past.start.replace(second=0)).matching("error|fatal").evidence()
    return Observation(known, evidence=errors, resume=Resume.UNKNOWN, confidence=Confidence.LIKELY)


def _failed_health_check(case: Case, failure: PastReason) -> Observation:
    values = {"check": clip(failure.reason.removeprefix("NHC:").removesuffix(" : Not responding"), 200)}
    unmounted, mounted = re.search(r"check_fs_mount: +(\S+) not mounted", failure.reason), mount_points(case.host)
    if unmounted and mounted and unmounted[1] not in mounted:
        evidence = (Evidence(f"/proc/self/mounts on {case.node.name}", f"{unmounted[1]} is not there"),)
        return Observation("node.health-check", "unmounted", {"path": unmounted[1]}, evidence)
    return Observation("node.health-check", "failed", values, resume=Resume.UNKNOWN)


def check_relapses(case: Case) -> Iterator[Observation]:
    """A node that keeps dropping out has a fault, whether or not a probe finds it. What people meant does not count."""
    present = [past for past in case.history.reasons if _is_fault(past)]
    if not (present and (now := case.node.read_at)):
        return
    runs = ([past for past in run if _is_fault(past)] for run in outages(case.history.earlier))
    earlier = [run[0] for run in runs if run and now - run[0].start <= _RELAPSE_SPAN]
    alike = [past for past in earlier if cause_of(past.reason, past.reason_by) in case.causes]
    if len(alike) + 1 >= _TIMES_FOR_ONE_CAUSE or len(earlier) + 1 >= _TIMES_FOR_ANY:
        titles = {cause(cause_of(past.reason, past.reason_by)).title: None for past in (*earlier, *present)}
        values = {"times": len(earlier) + 1, "span": age(now - earlier[0].start), "which": "; ".join(titles)}
        evidence = tuple(map(reason_evidence, [present[0], *earlier[::-1][:4]]))
        yield Observation(
            "node.relapsing", "counted", values, evidence, Resume.UNKNOWN, role=Role.INDEPENDENT, private=True
        )


def _is_fault(past: PastReason) -> bool:
    return cause(cause_of(past.reason, past.reason_by)).severity is not Severity.NOTICE
