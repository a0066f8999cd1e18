"""What the NVIDIA driver has written to the kernel's log in this boot. A reset of a GPU leaves no trace there."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta

from diagnostics.causes import catalogue
from diagnostics.findings import Confidence, Resume
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.readings.logs import READ_JOURNAL, Log, quote
from diagnostics.transport.commands import Command

# The last three lines of each kind are kept, so that thousands of one Xid cannot crowd out another.
KERNEL_LOG = Command(
    "node.kernel-log",
    rf"""{READ_JOURNAL}
    journal -n 0 && allowed=yes
    dmesg >/dev/null 2>&1 || [ "$allowed" ] || denied
    {{ journal -b _TRANSPORT=kernel + SYSLOG_IDENTIFIER=kernel _UID=0; dmesg --time-format iso; }} 2>/dev/null |
      awk '/Xid \(|RmInitAdapter failed|fallen off the bus/ {{
        kind = match($0, /S?Xid \([^)]*\): [0-9]+/) ? substr($0, RSTART, RLENGTH) : $0 ~ /fallen/
        kept[kind, count[kind]++ % 3] = sprintf("%09d %s", NR, substr($0, 1, 400)) }}
        END {{ for (each in kept) print kept[each] }}' | sort | cut -c 11-""",
    label="kernel log",
    root_helps=True,
)

_CODE = re.compile(r"Xid \([^)]*\): (\d+)")
# By NVIDIA's catalogue, an application's own fault, or an error that the GPU has contained or corrected.
_HARMLESS = "8|11|13|14|25|31|37|38|43|44|45|63|66|67|68|69|92|93|94|10[678]|121|137|141|15[2347]|16[01]"
# The first pattern that matches a line gives its cause, and what that says of a resume.
_CAUSES = (
    (r"\bXid \([^)]*\): 79\b|fallen off the bus", "gpu.fallen-off-bus", Resume.WILL_FAIL),
    (r"\bXid \([^)]*\): (48|64|95|140|171|172)\b", "gpu.ecc", Resume.WILL_FAIL),
    (r"\bXid \([^)]*\): 154\b.* to 0x[1-9a-f]", "gpu.needs-reset", Resume.WILL_FAIL),
    (r"\bSXid \([^)]*\): \d+, Fatal", "gpu.nvlink", Resume.WILL_FAIL),
    (r"RmInitAdapter failed", "gpu.init-failed", Resume.UNKNOWN),
    (rf"\bXid \([^)]*\): (?!(?:{_HARMLESS})\b)", "gpu.xid", Resume.UNKNOWN),
)
_ONLY_A_REBOOT_ENDS = r"\bXid \([^)]*\): (79\b|154\b.* to 0x\w+ \(Node Reboot)"
_RECOVERED = re.compile(r"Xid (\([^)]*\)): 154\b.* to 0x0\b")
_LEAD_UP = timedelta(hours=1)
_IN_SERVICE_SPAN = timedelta(days=1)


def _rule(case: Case) -> Iterator[Observation]:
    if not (whole := case.host.read(KERNEL_LOG, Log.parse)):
        return
    boot = whole.since(case.host.identity.booted if case.host.identity else None)
    recent = boot.since(case.lead_up(_LEAD_UP if case.node.out else _IN_SERVICE_SPAN))
    bearing = {*recent.lines, *boot.matching(_ONLY_A_REBOOT_ENDS).lines}
    lines = _since_recovery([text for time, text in boot.lines if (time, text) in bearing])
    for pattern, cause, resume in _CAUSES:
        if matching := [line for line in lines if re.search(pattern, line)]:
            codes = ", ".join(sorted(set(_CODE.findall("\n".join(matching))), key=int)) or "not given"
            evidence = (quote(whole.source, matching[-3:]),)
            yield Observation(
                cause, "logged", {"codes": codes}, evidence, resume, Confidence.LIKELY, actions=("reboot",)
            )
            return  # the others follow from it, and have the same repair


def _since_recovery(lines: Sequence[str]) -> list[str]:
    """Without the lines about a GPU for which the driver has since said that no action is needed."""
    kept: list[str] = []
    for line in lines:
        if recovered := _RECOVERED.search(line):
            kept = [earlier for earlier in kept if recovered[1] not in earlier]
        else:
            kept.append(line)
    return kept


GPU_LOG = NodeCheck(
    subject="Xid errors",
    applies=lambda case: case.node.gpus > 0,
    probes=lambda case: [KERNEL_LOG()],
    rule=_rule,
    needed_for={"node.gres-count", *(known for known in catalogue() if known.startswith("gpu."))},
)
