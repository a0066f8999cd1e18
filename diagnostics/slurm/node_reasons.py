"""What a node's state and Reason alone say about why it is out."""

from functools import lru_cache

from diagnostics.causes import Cause, catalogue, cause
from diagnostics.slurm.client.nodes import Node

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
    if recognised := recognise_reason(node.reason):
        return recognised
    if node.reason:
        # slurmctld signs as SlurmUser: its own reasons, those in slurm.conf, and a person's that it has added to.
        slurms_own = node.reason_by == "slurm" and "INVALID_REG" in node.flags
        return cause("node.invalid-registration" if slurms_own else "node.admin-drain"), {}
    return cause(next((known for flag, known in _WITHOUT_REASON.items() if flag in node.flags), "unknown")), {}


@lru_cache(maxsize=4096)
def recognise_reason(reason: str) -> tuple[Cause, dict[str, str]] | None:
    """The first cause in the catalogue with a pattern that matches."""
    for known in catalogue().values():
        for pattern in known.reasons:
            if match := pattern.search(reason):
                return known, {name: value for name, value in match.groupdict().items() if value is not None}
    return None
