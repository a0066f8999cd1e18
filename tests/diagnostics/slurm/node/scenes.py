"""The faults that the live suite stages, and the right answer to each. The recordings are held to the same."""

from dataclasses import dataclass
from pathlib import Path

RECORDINGS = Path(__file__).parents[3] / "recordings" / "node"
OUT = "drain|drng|down|inval"


@dataclass(frozen=True)
class Scene:
    faults: str  # staged in this order, on one node
    causes: str  # the node's findings, in order
    resume: str | None = "will-fail"
    shows: str = OUT  # the state to wait for
    says: str = ""  # in the first finding
    plain: str = ""  # the first cause for an account that reads no log, if another
    printed: bool = False  # mended by running the commands of its findings
    mended: tuple[str, str] | None = ("node.recovered", "ready")  # if it is then still out


ANY = "."  # on 26.05 a node with a MUNGE fault never goes down
PROLOG, EPILOG = ("node.prolog-failed", "unknown"), ("node.epilog-failed", "unknown")
OWNED, REBOOTED = ("node.admin-drain", "ask-owner"), ("node.unexpected-reboot", "ready")

# A scene's place is its node: the fourth has the GPUs. Each wave has a healthy node.
WAVES = {
    "first": [
        Scene("", "", None, "idle"),
        Scene("low-memory", "node.low-memory", says="more memory than it has", printed=True),
        Scene("low-cpus", "node.cpu-topology", says="1,024", printed=True),
        Scene("gpu-missing", "node.gres-device-missing", says="/dev/nvidia1"),
        Scene("unkillable", "node.kill-task-failed", says="/scratch"),
        Scene("epilog-hang", "node.epilog-failed", shows="comp", says="hangs"),
        Scene("prolog", "node.prolog-failed", "unknown", says="has not changed", mended=PROLOG),
        Scene("epilog", "node.epilog-failed", "unknown", says="has not changed", mended=EPILOG),
        Scene("admin-drain", "node.admin-drain", "ask-owner", says="do not resume", mended=OWNED),
        Scene("rebooted", "node.unexpected-reboot", "ready", mended=REBOOTED),
        Scene("conf-differs", "config.mismatch", "unknown", "idle", says="KillWait", printed=True),
        Scene("slurmd-stopped", "node.slurmd-down", printed=True),
        Scene("cut-off", "node.unreachable"),
        Scene("clock-behind", "munge.clock-skew", shows=ANY, says="15 min behind"),
        Scene("clock-ahead", "munge.clock-skew", shows=ANY, says="15 min ahead"),
        Scene("munge-key", "munge.key-mismatch", shows=ANY),
        Scene("munge-log-owner", "munge.bad-permissions", shows=ANY, plain="munge.not-running", printed=True),
        Scene("maintenance", "node.maintenance", "ask-owner", "maint"),
        Scene("disk-read-only", "node.disk-read-only", shows=ANY, printed=True),
        Scene("nhc-mount", "node.health-check", says="/data", mended=("node.health-check", "unknown")),
        Scene("munge-uid", "munge.bad-permissions", shows=ANY, says="a uid with no user", printed=True),
        Scene("spool-gone", "node.spool-dir", shows=ANY, printed=True),
        Scene("slurmd-port-taken", "node.slurmd-down", shows=ANY, says="holds its port 6818"),
        Scene("not-mounted rebooted", "node.mount-missing node.unexpected-reboot", "unknown", mended=REBOOTED),
        Scene("no-slurmstepd", "node.broken-install", shows=ANY, says="slurmstepd"),
    ],
    "second": [
        Scene("", "", None, "idle"),
        Scene("admin-drain low-memory", "node.low-memory node.admin-drain", shows="inval", printed=True, mended=OWNED),
        Scene("prolog-mode", "node.prolog-failed", says="not executable", printed=True, mended=PROLOG),
        Scene("gres-conf", "node.gres-count", says="1 of the 2", printed=True),
        Scene("munge-key slurmd-stopped", "munge.key-mismatch node.slurmd-down"),
        Scene("clock-ahead disk-full", "node.disk-full munge.clock-skew", shows=ANY),
        Scene("munge-stopped", "munge.not-running", shows=ANY, printed=True),
        Scene("munge-key-mode", "munge.bad-permissions", shows=ANY, plain="munge.not-running", printed=True),
        Scene("munge-folder-owner", "munge.bad-permissions", shows=ANY, says="alice owns /var/log/munge", printed=True),
        Scene("slurmd-frozen", "node.slurmd-hung", shows=ANY, printed=True),
        Scene("conf-typo", "config.invalid", printed=True),
        Scene("cgroup-plugin", "node.cgroup-plugin", printed=True),
        Scene("renamed", "config.unknown-node", says="reimaged", printed=True),
        Scene("slurm-uid", "rpc.auth-failed", shows=ANY, says="64031", printed=True),
        Scene("port-blocked", "net.port-blocked", says="6818"),
        Scene("controller-port-blocked", "net.port-blocked", shows=ANY, says="6817"),
        Scene("wrong-port", "config.mismatch", says="SlurmdPort", printed=True),
        Scene("controller-name", "net.name-resolution", shows=ANY, printed=True),
        Scene("hung-mount", "node.hung-mount", shows=ANY, says="/project"),
        Scene("node-name", "net.name-resolution", shows=ANY),
        Scene("munge-log-folder", "munge.not-running", shows=ANY, says="/var/log/munge is missing", printed=True),
        Scene("slurm-user", "node.user-lookup", shows=ANY, printed=True),
        Scene("prolog-crlf rebooted", "node.prolog-failed node.unexpected-reboot", printed=True, mended=REBOOTED),
        Scene("spool-noexec", "node.spool-dir", shows=ANY, says="noexec", printed=True),
        Scene("hung-home", "node.kill-task-failed", "unknown", says="/home"),
    ],
}

CONTROLLER_FAULTS = {
    "unknown-node": "config.unknown-node",
    "slurmctld-stopped": "controller.unreachable",
    "state-folder": "controller.state-dir",
    "munge-stopped": "munge.not-running",
    "slurmdbd-stopped": "accounting.unreachable",
}


def staged(wave):
    return {f"node{number:02}": scene for number, scene in enumerate(WAVES[wave], 1)}


def about(report, node):
    return [finding for finding in report.findings if node in finding.subjects]


def wrong_while_broken(report, wave, *, plain=False):
    """Each node whose diagnosis is not the right one, with what was said of it."""
    wrong = {}
    for node, scene in staged(wave).items():
        findings = about(report, node)
        expected = [scene.plain] if plain and scene.plain else scene.causes.split()
        right = [finding.cause for finding in findings] == expected
        right &= all(finding.resume == scene.resume and finding.evidence for finding in findings)
        if not right or (findings and scene.says not in findings[0].summary):
            wrong[f"{node} {scene.faults}"] = [(each.cause, each.resume, each.summary) for each in findings]
    return wrong


def wrong_once_mended(report, wave, still_out):
    wrong = {}
    for node, scene in staged(wave).items():
        found = [(finding.cause, finding.resume) for finding in about(report, node)]
        allowed = [[scene.mended]] if node in still_out else [[], [("node.recovered", "ready")]]
        if found not in allowed:
            wrong[f"{node} {scene.faults}"] = [(each.cause, each.resume, each.summary) for each in about(report, node)]
    return wrong
