"""Whether munged runs on a host, and if not, why."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from diagnostics.findings import Confidence, Evidence, Step
from diagnostics.slurm.node.check import NodeCheck
from diagnostics.slurm.node.host import Host
from diagnostics.slurm.node.observation import HERE, Observation
from diagnostics.slurm.node.readings.credentials import MungeStatus
from diagnostics.slurm.node.readings.logs import LOG
from diagnostics.slurm.node.readings.text import sections
from diagnostics.slurm.node.readings.units import UNITS
from diagnostics.transport.commands import Call, Command
from diagnostics.words import listed

MUNGE_FILES = Command(
    "node.munge-files",
    r"""exec 2>/dev/null
    stat -L -c '%n %U %G %a' / /etc /etc/munge /etc/munge/munge.key /var /var/log /var/log/munge \
      /var/log/munge/munged.log /var/lib /var/lib/munge /run /run/munge
    printf %s "$mark"; grep -hE '^\s*create\b' /etc/logrotate.d/munge
    printf %s "$mark"; stat -f -c %T /""",
    label="owners and modes of MUNGE's files",
    root_helps=True,
)


_REFUSAL = re.compile(
    r'(?:is insecure|is inaccessible|Failed to)(?P<before>[^"\n]*)"(?P<path>/[^"\n]*)"(?P<after>.*)',
)
_CLOSED = "closed to it"  # which a flaw further up the path also brings about
_LOG_FOLDER = "/var/log/munge"
_IN_MEMORY = ("tmpfs", "ramfs", "overlayfs", "nfs", "squashfs")


@dataclass(frozen=True, slots=True)
class _Flaw:
    """What munged has against one file."""

    path: str
    owner: str = ""  # who has it and should not
    mode: str = ""  # what is wrong with its mode

    @property
    def phrase(self) -> str:
        """With {} for the path."""
        owner = "a uid with no user" if self.owner == "UNKNOWN" else self.owner
        return f"{owner} owns {{}}" if owner and self.mode != _CLOSED else f"{{}} is {self.mode}"

    def commands(self, user: str) -> Iterator[str]:
        if self.owner and self.path.endswith("/munge"):  # what it hides from this account is likely wrong too
            yield shlex.join(["chown", "-R", f"{user}:", self.path])
        elif self.owner:
            yield shlex.join(["chown", f"{user}:" if "munge" in self.path else "root", self.path])
        if self.mode:
            usual = {"/etc/munge": "700", "/var/log/munge": "700", ".key": "400", ".log": "640"}
            mode = next((mode for end, mode in usual.items() if self.path.endswith(end)), "go-w,u+rwx,a+x")
            yield shlex.join(["chmod", mode, self.path])


def munged_is_down(host: Host) -> bool:
    tried = host.opened or host.made
    return tried.no_daemon if tried else host.runs("munge", "munged") is False


def why_down_probes(host: Host) -> list[Call]:
    return [MUNGE_FILES(), LOG(unit="munge")] if munged_is_down(host) else []


def check_munged(host: Host) -> Iterator[Observation]:
    tried, unit = host.opened or host.made, host.units.get("munge")
    evidence: tuple[Evidence, ...] = (tried.evidence(),) if tried else ()
    processes = host.processes.named("munged") if host.processes else []
    if any(process.state.startswith("T") for process in processes):
        evidence += (Evidence(f"ps on {host.name}", str(processes[0])),)
        yield Observation("munge.not-running", "frozen", evidence=evidence)
    elif tried and tried.status == MungeStatus.TIMED_OUT and not host.is_heard:
        yield Observation("munge.overloaded", "slow", evidence=evidence, confidence=Confidence.LIKELY)
    elif munged_is_down(host) and not host.is_heard:
        evidence += (Evidence(f"systemctl on {host.name}", str(unit)),) if unit else ()
        yield _why_down(host, evidence)


def _why_down(host: Host, evidence: tuple[Evidence, ...]) -> Observation:
    unit = host.units.get("munge")
    if host.runs("munge", "munged"):
        return Observation("munge.not-running", "no-socket", evidence=evidence, actions=("restart-munged",))
    user = (unit.user or "root") if unit else "munge"
    listing, logrotate, root_type = host.read(MUNGE_FILES, lambda output: sections(output, 3)) or ("", "", "")
    rows = re.findall(r"^(/\S*) (\S+) (\S+) ([0-7]+)$", listing, re.MULTILINE)
    seen = {path: _judge(path, owner, group, int(mode, 8), user) for path, owner, group, mode in rows}
    errors = host.last_run("munge").matching(r"Error: ")
    logged = [each for each in _logged(errors.text) if not (each.mode == _CLOSED and any(seen.values()))]
    # The log names what this account cannot see. Of a file that it can see, the log may be out of date.
    flaws = [flaw for flaw in ({each.path: each for each in logged} | seen).values() if flaw]
    evidence = (*errors.evidence(1), *evidence)
    if flaws:
        listed_rows = (
            f"{path} belongs to {owner}:{group}, mode {mode}" for path, owner, group, mode in rows if seen[path]
        )
        evidence = (*(Evidence(f"stat on {host.name}", text) for text in listed_rows), *evidence)
        undo = _what_undoes([flaw.path for flaw in flaws], user, logrotate, root_type)
        values = {"flaws": _worded(flaws), "user": user, "undo": undo}
        commands = [*(command for flaw in flaws for command in flaw.commands(user)), "systemctl restart munge"]
        fix = Step("Put it right, and start munged.", " && ".join(commands), HERE, "root")
        return Observation("munge.bad-permissions", "refused", values, evidence, steps=(fix,))
    if unit and unit.load == "masked":
        return Observation("munge.not-running", "masked", evidence=evidence)
    if re.search(r"Failed to (find|check) keyfile.*No such file|Keyfile must be at least", errors.text):
        return Observation("munge.not-running", "no-key", evidence=evidence)
    if unit and unit.failed and unit.result != "signal":
        # With its key in the usual place, its log is meant to be in the usual place too.
        if "/etc/munge" in seen and _is_open(rows, "/var/log") and _LOG_FOLDER not in seen:
            evidence = (Evidence(f"stat on {host.name}", f"{_LOG_FOLDER} does not exist"), *evidence)
            values = {"path": _LOG_FOLDER, "user": user}
            return Observation("munge.not-running", "no-folder", values, evidence, confidence=Confidence.LIKELY)
        return Observation("munge.not-running", "fails" if errors.lines else "fails-unseen", {"user": user}, evidence)
    return Observation("munge.not-running", "stopped", evidence=evidence, actions=("restart-munged",))


def _worded(flaws: Sequence[_Flaw]) -> str:
    if len({flaw.phrase for flaw in flaws}) == 1 and flaws[0].phrase.endswith("{}"):  # one owner has them all
        return flaws[0].phrase.replace("{}", listed([flaw.path for flaw in flaws], 3))
    return listed([flaw.phrase.replace("{}", flaw.path) for flaw in flaws], 3)


def _is_open(rows: Sequence[Sequence[str]], folder: str) -> bool:
    return any(path == folder and int(mode, 8) & 0o001 for path, _, _, mode in rows)


def _judge(path: str, owner: str, group: str, mode: int, user: str) -> _Flaw | None:
    """munged's own checks at start, and whether it can get at the file at all."""
    if path.endswith((".key", ".log")):
        stranger, too_open, closed = owner != user, mode & (0o066 if path.endswith(".key") else 0o022), False
    else:
        too_open = not mode & 0o1000 and mode & (0o002 if path.startswith("/var/log") else 0o022)
        enters = user == "root" or mode & (0o100 if owner == user else 0o010 if group == user else 0o001)
        stranger = owner not in ("root", user) or (owner != user and path.endswith("munge") and not enters)
        closed = mode & 0o111 != 0o111 if path == "/run/munge" else not enters and not stranger
    problem = "open to others" if too_open else _CLOSED if closed else ""
    return _Flaw(path, owner if stranger else "", problem) if stranger or problem else None


def _logged(errors: str) -> Iterator[_Flaw]:
    for refusal in _REFUSAL.finditer(errors):
        path, said = refusal["path"], refusal["before"] + refusal["after"]
        if "own" in said:
            yield _Flaw(path, owner="root" if "instead of UID 0" in said else "another user")
        elif re.search("readable|writable", said):
            yield _Flaw(path, mode="open to others")
        elif re.search("Permission denied|execute permissions", said):
            yield _Flaw(path, "another user" if "denied" in said else "", _CLOSED)


def _what_undoes(paths: Sequence[str], user: str, logrotate: str, root_type: str) -> str:
    create = logrotate.split()
    if any(path.endswith(".log") for path in paths) and len(create) > 2 and create[2] != user:
        return f'logrotate will undo the fix: make "{" ".join(create[:4])}" in /etc/logrotate.d/munge name {user}.'
    if root_type.strip() in _IN_MEMORY:
        return "The node looks diskless: unless its image and logrotate's create line are right too, the fault returns."
    return "A wrong create line in logrotate, or whatever deploys the file, would undo the fix."


MUNGED = NodeCheck(
    subject="authentication",
    applies=lambda case: case.control.uses_munge,
    probes=lambda case: [UNITS()],
    follow_up=lambda case: why_down_probes(case.host),
    rule=lambda case: check_munged(case.host),
)
