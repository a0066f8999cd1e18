"""What a node's state and Reason alone say about why it is out."""

import re
from functools import lru_cache

from diagnostics.causes import Cause, catalogue, cause
from diagnostics.findings import Confidence, Severity
from diagnostics.signatures.scan import scan
from diagnostics.slurm.client.nodes import Node

APPENDED = re.compile(r"( : (Not responding|reboot (issued|complete|timed out)))+$")  # by Slurm, to any reason
OWN_PREFIX = "drainbot: "  # of the reason that drainbot suggests to a person who drains a node

_PROGRAMS_RUN_AS = (None, "root", "slurm")
_NAMES_A_PROGRAM = re.compile(r"[a-z][\w.-]*: |\[[\w.-]+\] ")
_WITHOUT_REASON = {
    "INVALID_REG": "node.invalid-registration",
    "REBOOT_ISSUED": "node.reboot-pending",
    "NOT_RESPONDING": "node.not-responding",
    "COMPLETING": "node.stuck-completing",
    "REBOOT_REQUESTED": "node.reboot-pending",
    "MAINTENANCE": "node.maintenance",
    "POWER_DOWN": "node.power-down",
}


def recognise(node: Node) -> tuple[Cause, dict[str, str]]:
    """The cause, and the values that its pattern found in the reason."""
    if recognised := _recognise_machine(node.reason, node.reason_by):
        return recognised
    if node.reason:
        # slurmctld signs as SlurmUser: its own reasons, those in slurm.conf, and a person's that it has added to.
        slurms_own = node.reason_by == "slurm" and "INVALID_REG" in node.flags
        return cause("node.invalid-registration" if slurms_own else "node.admin-drain"), {}
    return cause(next((known for flag, known in _WITHOUT_REASON.items() if flag in node.flags), "unknown")), {}


def cause_of(reason: str, reason_by: str | None) -> str:
    """The id of what a reason names, whether it is the node's present one or an earlier one."""
    if recognised := _recognise_machine(reason, reason_by):
        return recognised[0].id
    return "unknown" if reason_by == "slurm" and not APPENDED.search(reason) else "node.admin-drain"


@lru_cache(maxsize=4096)
def _recognise_machine(reason: str, reason_by: str | None) -> tuple[Cause, dict[str, str]] | None:
    """A health check may quote the error that it found, and the signatures know those."""
    exact = recognise_reason(reason)
    if exact and exact[0].id != "node.site-check":
        return exact
    automatic = exact or reason_by in _PROGRAMS_RUN_AS or _NAMES_A_PROGRAM.match(reason)
    for found in scan(reason, "reason") if reason and automatic and not reason.startswith(OWN_PREFIX) else ():
        known = cause(found.cause)
        # Slurm's own reasons are known word for word, so whoever only uses their words is a person.
        of_a_node = known.id.startswith(("gpu.", "munge.", "node.")) and not known.reasons
        if of_a_node and known.severity is Severity.FAULT and found.confidence is not Confidence.POSSIBLE:
            return known, {}
    return exact


@lru_cache(maxsize=4096)
def recognise_reason(reason: str) -> tuple[Cause, dict[str, str]] | None:
    """The first cause in the catalogue with a pattern that matches."""
    for known in catalogue().values():
        for pattern in known.reasons:
            if match := pattern.search(reason):
                return known, {name: value for name, value in match.groupdict().items() if value is not None}
    return None
