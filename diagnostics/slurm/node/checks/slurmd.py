"""slurmd itself: whether it runs and answers, why it dies at start, and whether the controller can talk to it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from diagnostics.findings import Confidence, Evidence, Finding, Unread
from diagnostics.slurm.client.slurmd import DRY_START, SLURMD_HARDWARE, SLURMD_STATUS, DryStart, Installation
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck
from diagnostics.slurm.node.checks.configuration import changed_lines, restore_steps
from diagnostics.slurm.node.checks.munged import munged_is_down
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.slurm.node.readings.identity import IDENTITY
from diagnostics.slurm.node.readings.logs import LOG, deepest, quote
from diagnostics.slurm.node.readings.units import UNITS
from diagnostics.transport.commands import Call

_EARLY_RELEASES = ("17.02", "17.11", "18.08", "19.05", "20.02", "20.11", "21.08", "22.05", "23.02", "23.11")
_STARTUP_CAUSES = ("config.invalid", "config.unknown-node", "node.cgroup-plugin")
_LOGGED_CAUSES = (*_STARTUP_CAUSES, "node.version-mismatch", "gpu.driver-mismatch", "gpu.driver-not-loaded")
_TOLD_IN_ITS_LOG = {"node.prolog-failed", "node.epilog-failed", "node.slurmd-error", "unknown"}
_JOB_CGROUPS = re.compile(r"(proctrack|task|jobacct_gather)/cgroup")
# What stops a dry start only because it is not run as root.
_UNPRIVILEGED = re.compile(r"Permission denied|not permitted|dbus|scope|root", re.IGNORECASE)
_CLOSED_FILE = re.compile(r"\.conf\b.*Permission denied")


def slurmd_is_down(case: Case) -> bool:
    host = case.host
    if host.slurmd_answers:
        return False
    port = case.reach.port if case.reach else None
    listens = port in host.identity.ports if host.identity and port else None
    return not listens if host.runs("slurmd") is None and listens is not None else host.runs("slurmd") is False


def _follow_up(case: Case) -> Iterator[Call]:
    host = case.host
    if not (host.slurmd_answers or (munged_is_down(host) and host.runs("slurmd"))):
        yield DRY_START()
    if host.runs("slurmd") is False or _TOLD_IN_ITS_LOG & set(case.causes):
        yield LOG(unit="slurmd")


def _rule(case: Case) -> Iterator[Observation | Unread]:
    yield from _check_version(case)
    yield from _check_installation(case)
    yield from _check_slurm_user(case)
    if not case.host.slurmd_answers:
        yield from _check_startup(case)
    if slurmd_is_down(case):
        yield _down(case)
    elif not case.host.slurmd_answers:
        yield from _check_hung(case)
        if case.host.slurmd:
            yield Unread("slurmd's status", "scontrol show slurmd gets no answer")


def releases_fit(slurmd: str, slurmctld: str) -> bool:
    """A controller speaks its own release and the two before it; from 24.11, the three before it."""
    theirs, ours = _release_number(slurmd), _release_number(slurmctld)
    return theirs is None or ours is None or 0 <= ours - theirs <= (3 if slurmctld[:5] >= "24.11" else 2)


def _release_number(version: str) -> int | None:
    if version[:5] in _EARLY_RELEASES:
        return _EARLY_RELEASES.index(version[:5])
    match = re.match(r"(\d\d)\.(\d\d)", version)  # since 24.05 there are two a year
    return len(_EARLY_RELEASES) + (int(match[1]) - 24) * 2 + (int(match[2]) > 6) if match else None


def _check_version(case: Case) -> Iterator[Observation]:
    installed, ours = case.host.read(SLURMD_HARDWARE, Installation.parse), case.control.setting("SLURM_VERSION")
    running = case.host.slurmd.version if case.host.slurmd else ""
    # A new package does no harm to a node in service until slurmd is restarted.
    for version in (running, installed.version if installed and (case.node.out or not running) else ""):
        if version and not releases_fit(version, ours):
            evidence = (Evidence(f"slurmd on {case.node.name}", version), Evidence("slurmctld", ours))
            yield Observation("node.version-mismatch", "measured", {"theirs": version, "ours": ours}, evidence)
            return


def _check_installation(case: Case) -> Iterator[Observation]:
    if not (output := case.host.outputs.get(SLURMD_HARDWARE())):
        return
    installed, unit = Installation.parse(output), case.host.units.get("slurmd")
    # The account's environment may lack a library that the daemon's has.
    if installed.no_library and unit and unit.failed:
        part, said = installed.no_library, output.why
    elif installed.no_slurmstepd:
        part, said = "slurmstepd", output.stdout.partition("\n")[0]
    else:
        return
    evidence = (Evidence(f"slurmd on {case.node.name}", said),)
    yield Observation("node.broken-install", "lacks", {"part": part}, evidence, confidence=Confidence.LIKELY)


def _check_slurm_user(case: Case) -> Iterator[Observation]:
    identity, ours = case.host.identity, re.fullmatch(r"(.+)\((\d+)\)", case.control.setting("SlurmUser"))
    if not (identity and ours and identity.slurm_user == ours[1]):
        return
    if identity.slurm_uid is None and case.host.route and "Invalid user for SlurmUser" in case.host.route.error:
        evidence = (Evidence(f"id on {case.node.name}", f"{ours[1]} is not found"),)
        yield Observation("node.user-lookup", "slurm-user", {"user": ours[1], "uid": ours[2]}, evidence)
    elif identity.slurm_uid not in (None, int(ours[2])):
        values = {"user": ours[1], "ours": ours[2], "theirs": identity.slurm_uid}
        evidence = (Evidence(f"id on {case.node.name}", f"{ours[1]} is uid {identity.slurm_uid}"),)
        yield Observation("rpc.auth-failed", "slurm-user", values, evidence)


def _check_startup(case: Case) -> Iterator[Observation]:
    """The mistakes that slurmd makes when it is tried now, or else those of its last start."""
    host, files, down = case.host, case.control.files_of(case.host), slurmd_is_down(case)
    conf, name = files.conf if files else None, host.identity.host if host.identity else ""
    if down and name and conf and case.node.name in conf.nodes and name not in conf.host_names:
        values = {"host": name, "expected": case.node.host_name or case.node.name}
        yield Observation("config.unknown-node", "renamed", values, (Evidence(f"uname -n on {host.name}", name),))
        return
    dry_start = host.read(DRY_START, DryStart.parse) or DryStart(passed=False, errors="")
    found, confidence = _startup_error(dry_start.errors, f"slurmd -G on {host.name}", down=down), Confidence.CONFIRMED
    if down and not found:
        log = host.last_run("slurmd").matching("error|fatal")
        found, confidence = deepest(log.text, log.source, _LOGGED_CAUSES), Confidence.LIKELY
        # A dry start that passes shows the files mended since. It stops short of the plugins that track jobs.
        if dry_start.passed and not _JOB_CGROUPS.search(log.text):
            found = None
    if found:
        evidence = tuple(quote(each.source, [each.text]) for each in found.evidence)
        steps = restore_steps(case, "cgroup.conf") if found.cause == "node.cgroup-plugin" else None
        wording = "at-start" if found.cause in _STARTUP_CAUSES else ""
        steps = (steps or restore_steps(case)) if wording else None
        yield Observation(found.cause, wording, {}, evidence, confidence=confidence, steps=steps)


def _startup_error(errors: str, source: str, *, down: bool) -> Finding | None:
    found = deepest(errors, source, _STARTUP_CAUSES)
    if _CLOSED_FILE.search(errors) or (found and found.cause == "node.cgroup-plugin" and _UNPRIVILEGED.search(errors)):
        return None
    # A slurmd that runs has found its line and its plugins, perhaps through options of its own.
    return found if found and (down or found.cause == "config.invalid") else None


def _down(case: Case) -> Observation:
    host, unit = case.host, case.host.units.get("slurmd")
    seen = Evidence(f"systemctl on {host.name}", str(unit)) if unit else Evidence(f"ps on {host.name}", "no slurmd")
    down = Observation("node.slurmd-down", "stopped", evidence=(seen,), actions=("restart-slurmd",))
    if unit and unit.load == "masked":
        return replace(down, wording="masked", actions=(), role=Role.INDEPENDENT)
    if host.identity and case.reach and case.reach.port in host.identity.ports:
        taken = Evidence(f"/proc/net/tcp on {host.name}", f"port {case.reach.port} is listening")
        return replace(down, wording="port-taken", values={"port": case.reach.port}, evidence=(seen, taken), actions=())
    if not unit or not unit.failed:
        return replace(down, role=Role.INDEPENDENT)
    errors = host.last_run("slurmd").matching(r"fatal|error(?!.*(?i:pmix))|Main process|OOM")
    down = replace(down, evidence=(seen, *errors.evidence(4)))
    if unit.result in ("signal", "oom-kill", "core-dump"):
        return replace(down, wording="killed")
    if steps := restore_steps(case, "slurm.conf"):
        if asks := [line for line in changed_lines(case) if _JOB_CGROUPS.search(line.text)]:
            evidence = (Evidence(f"{asks[0].place} on {host.name}", asks[0].text), *down.evidence)
            return Observation(
                "node.cgroup-plugin", "at-start", {}, evidence, confidence=Confidence.LIKELY, steps=steps
            )
        return replace(down, wording="differs", steps=steps, actions=())
    return replace(down, wording="died")


def _check_hung(case: Case) -> Iterator[Observation]:
    host = case.host
    processes = host.processes.named("slurmd") if host.processes else []
    evidence = tuple(Evidence(f"ps on {host.name}", str(process)) for process in processes[:1])
    if any(process.state.startswith("T") or process.blocked for process in processes):
        yield Observation("node.slurmd-hung", "frozen", evidence=evidence)
    elif case.node.silent and host.is_heard and host.slurmd and not munged_is_down(host):
        asked = host.output(SLURMD_STATUS)
        evidence += (quote(asked.source, asked.stdout.splitlines()[-3:]),) if asked else ()
        mute = Observation("node.slurmd-hung", "mute", evidence=evidence, confidence=Confidence.LIKELY)
        yield replace(mute, actions=("restart-slurmd",), role=Role.VAGUE)


SLURMD = NodeCheck(
    subject="slurmd",
    probes=lambda case: [IDENTITY(), UNITS(), SLURMD_STATUS()],
    follow_up=_follow_up,
    rule=_rule,
)
