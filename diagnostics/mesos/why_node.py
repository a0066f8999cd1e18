"""Why an agent is out: the master's view, and the agent's journal. One that failed to start serves no HTTP."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from diagnostics import hostlist
from diagnostics.causes import cause
from diagnostics.errors import BadInput
from diagnostics.findings import Confidence, Evidence, Finding, Report, Resume, Severity, Unread, rank
from diagnostics.masking import mask
from diagnostics.mesos.marathon_api import hide_assignments
from diagnostics.mesos.roster import Member, Roster, State
from diagnostics.signatures.scan import scan
from diagnostics.system import Progress
from diagnostics.transport.commands import Barrier, Command, Transport, Unreachable
from diagnostics.words import clip, count

MOST_AGENTS = 100
NVML, CGROUP = "mesos.nvml-missing", "mesos.cgroup-gone"

# An agent logs each `docker run` with the app's environment, so the rest of such a line never leaves the host.
JOURNAL = Command(
    "mesos.journal",
    r"""
units="-u mesos-slave -u mesos-agent -u dcos-mesos-slave -u dcos-mesos-slave-public"
log=$(journalctl --no-pager -q -n 3000 $units) || exit
printf '%s\n' "$log" |
  sed -E "s/( (-e|--env|--task_environment)[ =]|\"(env|environment|variables)\" ?:).*/\1[masked]/" | cut -c -1000
""",
    label="the agent's journal",
    max_bytes=3_100_000,
    root_helps=True,
)
GPUS = Command(
    "mesos.gpus",
    r"""cd /sys/bus/pci/devices && for d in *; do
  case "$(cat "$d/vendor"):$(cat "$d/class")" in 0x10de:0x03*) echo "$d";; esac; done""",
    label="the list of NVIDIA GPUs",
)

_RUN_BEGINS = re.compile(r"^.*(?:\] Build: \d|systemd\[1\]: Start(?:ing|ed) ).*$", re.MULTILINE)
_REGISTERED = re.compile(r"\] (?:Re-r|R)egistered with master ")
_TASK_ENDED = re.compile(r"^.*\bTASK_(?:FAILED|KILLED|FINISHED|ERROR|LOST)\b.*$", re.MULTILINE)
_ABOUT_TASKS = (CGROUP, "mesos.fetch-failed", "mesos.task-oom")  # none of these takes an agent out


@dataclass(frozen=True, slots=True)
class Host:
    """What a login to an agent showed."""

    journal: str = ""
    source: str = ""
    gpus: int | None = None
    unread: tuple[Unread, ...] = ()


async def why_node(
    transport: Transport, roster: Roster | None, members: Sequence[Member], progress: Progress | None
) -> Report:
    done = 0

    async def diagnose(member: Member) -> Report:
        nonlocal done
        host = await _probe(transport, member)
        done += 1
        if progress:
            await progress(done, len(members))
        return Report(findings=tuple(explain(member, roster, host)), unread=host.unread)

    reports = await asyncio.gather(*map(diagnose, members))
    reports.sort(key=lambda report: min((rank(one.severity) for one in report.findings), default=0))
    findings = tuple(finding for report in reports for finding in report.findings)
    names = hostlist.brief(member.name for member in members)
    verdict = f"Mesos shows {names} in service." if roster else f"Nothing that could be read shows a fault on {names}."
    return Report(
        findings=findings,
        unread=tuple(unread for report in reports for unread in report.unread),
        headline="" if findings else verdict,
        read_at=roster.at if roster else None,
    )


async def _probe(transport: Transport, member: Member) -> Host:
    source = f"{JOURNAL.label} on {member.name}"
    if not hostlist.NAME.fullmatch(member.name):
        return Host(unread=(Unread(source, "that is not a host name"),))
    try:
        journal, gpus = await transport.run([JOURNAL(), GPUS()], member.name)
    except Unreachable as error:
        if member.state is State.UNLISTED and error.barrier is Barrier.NAME:
            raise BadInput(f'Mesos lists no agent "{member.name}", and no host has that name; check it.') from None
        return Host(unread=(Unread(source, str(error)),))
    if not journal.ok:
        return Host(unread=(journal.unread(),))
    if not journal.stdout.strip():
        return Host(unread=(Unread(source, "it is empty, or this account is not in the group systemd-journal"),))
    return Host(mask(hide_assignments(journal.stdout)), source, len(gpus.stdout.split()) if gpus.ok else None)


def explain(member: Member, roster: Roster | None, host: Host) -> list[Finding]:
    """A fault in the journal, then how the master shows the agent, then what is harmless or concerns only a task."""
    runs = [run for run in _RUN_BEGINS.split(host.journal) if run.strip()]
    registered = bool(runs and _REGISTERED.search(runs[-1]))
    # The master shows a deactivated agent as inactive, whether or not it is connected.
    connected = bool(member.agent and (member.agent.active or (member.agent.deactivated and registered)))
    logged = _scan_latest(runs[-1:] if connected or registered else runs[-3:], host.source)
    faults = [found for found in logged if found.cause not in _ABOUT_TASKS and found.severity is not Severity.NOTICE]
    asides = [_in_context(found, member, host) for found in logged if found not in faults]
    faults = [_in_context(found, member, host) for found in faults]
    shown = [roster.finding(member.state, [member])] if roster and member.state else []
    shown = [replace(found, outage=None, diagnose=()) for found in shown]
    if connected:  # so it got past whatever stops an agent, but it can stay connected without ZooKeeper
        doubts = [found for found in faults if found.cause == "mesos.zookeeper"]
        doubts = [replace(found, severity=Severity.WARNING, confidence=Confidence.POSSIBLE) for found in doubts]
        return shown + doubts + asides
    if faults:
        shown = [replace(found, actions=(), resume=Resume.WILL_FAIL) for found in shown]
    return [replace(found, resume=Resume.WILL_FAIL) for found in faults] + shown + asides


def _scan_latest(runs: list[str], source: str) -> list[Finding]:
    """The agent's last run. If that has only just begun, as in a restart loop, then the last that shows anything."""
    for age, run in enumerate(reversed(runs)):
        if findings := scan(run, source):
            return [replace(found, confidence=Confidence.POSSIBLE) for found in findings] if age else findings
    return []


def _in_context(found: Finding, member: Member, host: Host) -> Finding:
    """Adds what the host and the master know, which a paste of the same lines would not."""
    name, known = member.name, cause(found.cause)
    harmless = found.severity is Severity.NOTICE
    steps = found.next_steps if found.cause == NVML and harmless else known.finding([name]).next_steps
    summary = f"{known.title}." if found.subjects else found.summary  # a log's own subjects are not the agent
    found = replace(found, subjects=(name,), summary=f"{name}: {summary}", next_steps=steps, diagnose=())
    if found.cause == NVML and host.gpus is not None:
        gpus = count(host.gpus, "NVIDIA GPU") if host.gpus else "no NVIDIA GPU"
        severity = Severity.WARNING if harmless and host.gpus else found.severity
        return replace(found, detail=f"{found.detail} {name} has {gpus}.", severity=severity)
    if found.cause == CGROUP:
        ends = tuple(Evidence(host.source, clip(line, 400)) for line in _TASK_ENDED.findall(host.journal)[-2:])
        version = f" This agent runs Mesos {member.agent.version}." if member.agent and member.agent.version else ""
        return replace(found, detail=found.detail + version, evidence=found.evidence + ends)
    return found
