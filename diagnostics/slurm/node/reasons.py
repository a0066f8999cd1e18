"""What the node's reasons ask of a resume: a person's consent, or proof that probes cannot give."""

import re
from collections.abc import Iterator
from dataclasses import replace

from diagnostics.findings import Confidence, Evidence, Resume
from diagnostics.slurm.node.host import Case
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.scripts import SCRIPT_OF, failed_health_check, failed_script
from diagnostics.slurm.node_reasons import recognise_reason
from diagnostics.system import PastReason
from diagnostics.words import clip, moment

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
_DELIBERATE = ("node.held-after-reboot", "node.not-in-use", "node.power-down")
_APPENDED = re.compile(r"( : (Not responding|reboot (issued|complete|timed out)))+$")


def cause_of(past: PastReason) -> str:
    if recognised := recognise_reason(past.reason):
        return recognised[0].id
    return "unknown" if past.reason_by == "slurm" and not _APPENDED.search(past.reason) else "node.admin-drain"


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
        reservation = (Evidence("scontrol show reservation", case.reservation),) if case.reservation else ()
        yield Observation("node.maintenance", "reserved", {}, state + reservation, Resume.ASK_OWNER)
    seen = set()
    for position, whole in enumerate(case.reasons):
        # What Slurm has appended is one reason, and what it was appended to is another.
        for past in (whole, replace(whole, reason=_APPENDED.sub("", whole.reason))):
            if (found := _judge(case, past, overwritten=position > 0)) and found.key not in seen:
                seen.add(found.key)
                yield replace(found, evidence=(reason_evidence(whole), *found.evidence))


def _judge(case: Case, past: PastReason, *, overwritten: bool) -> Observation | None:
    known = cause_of(past)
    if known in MEASURABLE or known == "node.reboot-pending" or (overwritten and known in _DELIBERATE):
        return None
    if known == "node.admin-drain":
        values = {"who": past.reason_by or "somebody", "reason": clip(_APPENDED.sub("", past.reason), 300)}
        return Observation(known, "overwritten" if overwritten else "quoted", values, resume=Resume.ASK_OWNER)
    if known in _DELIBERATE:
        return Observation(known, resume=Resume.ASK_OWNER)
    if known in SCRIPT_OF:
        return failed_script(case, known, past)
    if known == "node.health-check":
        return failed_health_check(case, past)
    if known == "node.unexpected-reboot":
        return Observation(known, "rebooted", {"controller": case.control.name}, resume=Resume.READY)
    errors = case.host.log("slurmd").since(past.start.replace(second=0)).matching("error|fatal").evidence()
    return Observation(known, evidence=errors, resume=Resume.UNKNOWN, confidence=Confidence.LIKELY)
