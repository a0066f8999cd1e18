"""The prolog, the epilog and the health check. None can be run read-only, so none can be proven mended."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatch

from diagnostics.findings import Confidence, Evidence, Resume, Severity
from diagnostics.slurm.node import probes
from diagnostics.slurm.node.host import Case
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.storage import mount_points
from diagnostics.system import PastReason
from diagnostics.words import age, clip, listed, moment

SCRIPT_OF = {"node.prolog-failed": "Prolog", "node.epilog-failed": "Epilog"}
_STATUS = re.compile(r"(?P<mode>[0-7]+) (?P<changed>\d+) ?(?P<flaw>.*)")
_NOTICED_SECONDS = 3
_SLOW_SECONDS = 15
_HUNG_SECONDS = 60


def check_running_scripts(case: Case) -> Iterator[Observation]:
    """A hung script drains nothing: the node just stays completing, or its job never starts."""
    processes = case.host.processes
    if not processes:
        return
    completing, daemons = "COMPLETING" in case.node.flags, {process.pid for process in processes.named("slurmd")}
    for cause, key in SCRIPT_OF.items():
        paths = [path for name, path in case.control.settings.items() if name.partition("[")[0] == key]
        running = [
            each for each in processes.roots for word in each.command.split() for path in paths if fnmatch(word, path)
        ]
        if key == "Epilog" and completing and paths and not running:  # it may have replaced itself with exec
            running = [each for each in processes.roots if each.parent in daemons and "slurm" not in each.command]
        oldest = max(running, key=lambda process: process.seconds, default=None)
        if not oldest or oldest.seconds < (_NOTICED_SECONDS if completing and key == "Epilog" else _SLOW_SECONDS):
            continue
        ran = age(timedelta(seconds=oldest.seconds))
        evidence = (Evidence(f"ps on {case.node.name}", f"{oldest.pid} root {oldest.command}, running for {ran}"),)
        values = {"script": listed(paths, 3)}
        if oldest.seconds >= _HUNG_SECONDS:
            yield Observation(cause, "hangs", values, evidence, confidence=Confidence.LIKELY)
        else:
            yield Observation(cause, "slow", values, evidence, Resume.UNKNOWN, Confidence.POSSIBLE, Severity.WARNING)


def check_script_files(case: Case) -> Iterator[Observation]:
    """A script that cannot even start fails the next job, whatever took the node out."""
    for cause, key in SCRIPT_OF.items():
        for path, status in _files(case, key):
            if flaw := _flaw(path, status):
                wording, said = flaw
                evidence = (Evidence(f"{path} on {case.node.name}", said),)
                yield Observation(cause, wording, {"script": path}, evidence)


def _flaw(path: str, status: str) -> tuple[str, str] | None:
    """The wording, and the evidence."""
    if not (found := _STATUS.fullmatch(status)):
        return ("absent", "No such file or directory") if "No such file" in status and "*" not in path else None
    if not int(found["mode"], 8) & 0o111:
        return "not-executable", f"mode {found['mode']}"
    if found["flaw"] == "crlf":
        return "crlf", "its #! line ends in a carriage return"
    return ("no-interpreter", f"#!{found['flaw']}: No such file or directory") if found["flaw"] else None


def _files(case: Case, key: str) -> list[tuple[str, str]]:
    text = case.host.read(probes.SCRIPTS, lambda output: output.stdout) or ""
    return re.findall(rf"^{key} (\S+) (.*)", text, re.MULTILINE)


def failed_script(case: Case, cause: str, failure: PastReason) -> Observation:
    key = SCRIPT_OF[cause]
    evidence = case.host.log("slurmd").since(failure.start - timedelta(minutes=10)).matching(f"(?i){key}").evidence()
    if broken := next((seen for seen in check_script_files(case) if seen.cause == cause), None):
        return replace(broken, evidence=evidence)  # folds into that one
    changed = {
        path: datetime.fromtimestamp(int(found["changed"]), UTC)
        for path, status in _files(case, key)
        if (found := _STATUS.fullmatch(status))
    }
    if not changed:
        return Observation(cause, "unseen", {}, evidence, Resume.UNKNOWN)
    newest = max(changed, key=lambda path: changed[path])
    times = f"{newest} last changed {moment(changed[newest])}; it failed {moment(failure.start)}"
    evidence += (Evidence(f"stat on {case.node.name}", times),)
    if changed[newest] > failure.start:
        return Observation(cause, "changed", {"script": newest}, evidence, Resume.UNKNOWN)
    return Observation(cause, "unchanged", {"script": listed(list(changed), 3)}, evidence, Resume.UNKNOWN)


def failed_health_check(case: Case, failure: PastReason) -> Observation:
    values = {"check": clip(failure.reason.removeprefix("NHC:").removesuffix(" : Not responding"), 200)}
    unmounted, mounted = re.search(r"check_fs_mount: +(\S+) not mounted", failure.reason), mount_points(case.host)
    if unmounted and mounted and unmounted[1] not in mounted:
        evidence = (Evidence(f"/proc/self/mounts on {case.node.name}", f"{unmounted[1]} is not there"),)
        return Observation("node.health-check", "unmounted", {"path": unmounted[1]}, evidence)
    return Observation("node.health-check", "failed", values, resume=Resume.UNKNOWN)
