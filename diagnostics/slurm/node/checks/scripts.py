"""The prolog and the epilog. Neither can be run read-only, so neither can be proven mended."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatch

from diagnostics.findings import Confidence, Evidence, Resume, Severity, Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.slurm.node.readings.config_files import READ_CONF
from diagnostics.system import PastReason
from diagnostics.transport.commands import Command
from diagnostics.words import age, listed, moment

# Each script's mode and change time, and what is wrong with its first line: crlf, or an interpreter that is absent.
SCRIPT_FILES = Command(
    "node.scripts",
    rf"""{READ_CONF}
    examine() {{ for path in $2; do
      status=$(stat -L -c '%a %Z' "$path" 2>&1)
      flaw=$(sed -nE 's/^#!.*\r$/crlf/p; s/^#! *(\/\S*).*/\1/p; q' "$path" 2>/dev/null)
      case $flaw in /*) [ ! -e "$flaw" ] && stat -L "$flaw" 2>&1 | grep -q 'No such file' || flaw= ;; esac
      echo "$1 $path $status" $flaw; done; }}
    examine Prolog "$(settings prolog)"; examine Epilog "$(settings epilog)" """,
    label="prolog and epilog",
    seconds=10,
)


SCRIPT_OF = {"node.prolog-failed": "Prolog", "node.epilog-failed": "Epilog"}
_STATUS = re.compile(r"(?P<mode>[0-7]+) (?P<changed>\d+) ?(?P<flaw>.*)")
_NOTICED_SECONDS = 3
_SLOW_SECONDS = 15
_HUNG_SECONDS = 60


def _check_running(case: Case) -> Iterator[Observation]:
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
            slow = Observation(cause, "slow", values, evidence, Resume.UNKNOWN, Confidence.POSSIBLE, Severity.WARNING)
            yield replace(slow, role=Role.MOMENTARY)


def _check_files(case: Case) -> Iterator[Observation]:
    """A script that cannot even start fails the next job, whatever took the node out."""
    for cause, key in SCRIPT_OF.items():
        for path, status in _files(case, key):
            if flaw := _flaw(path, status):
                wording, said = flaw
                evidence = (Evidence(f"{path} on {case.node.name}", said),)
                yield Observation(cause, wording, {"script": path}, evidence)


def _unexamined(case: Case, *, closed: bool) -> Iterator[Unread]:
    """The scripts that are `closed` to the account, or else those on which stat fails for another reason."""
    for key in SCRIPT_OF.values():
        for _, status in _files(case, key):
            examined = _STATUS.fullmatch(status) or "No such file" in status
            if not examined and ("Permission denied" in status) == closed:
                yield Unread(key, status)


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
    text = case.host.read(SCRIPT_FILES, lambda output: output.stdout) or ""
    return re.findall(rf"^{key} (\S+) (.*)", text, re.MULTILINE)


def failed_script(case: Case, cause: str, failure: PastReason) -> Observation:
    key = SCRIPT_OF[cause]
    evidence = case.host.log("slurmd").since(case.lead_up(timedelta(minutes=10))).matching(f"(?i){key}").evidence()
    if broken := next((seen for seen in _check_files(case) if seen.cause == cause), None):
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


SCRIPTS = NodeCheck(
    subject="script files",
    probes=lambda case: [SCRIPT_FILES()],
    rule=lambda case: [*_check_running(case), *_check_files(case), *_unexamined(case, closed=False)],
)
CLOSED_SCRIPTS = NodeCheck(subject="script files", rule=lambda case: _unexamined(case, closed=True), needed_for=())
