"""Whether a host and the controller trust each other's credentials: the MUNGE key, and the clocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from diagnostics.findings import Confidence, Evidence, Resume, Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck
from diagnostics.slurm.node.checks.munged import munged_is_down
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.slurm.node.readings.credentials import DECODE, ENCODE, MungeStatus
from diagnostics.slurm.node.readings.identity import IDENTITY
from diagnostics.slurm.node.readings.units import UNITS
from diagnostics.transport.commands import Call, Command
from diagnostics.words import clip, duration

TIME_SYNC = Command("node.time-sync", "timedatectl 2>&1 | grep -i synchronized; true", label="timedatectl")


DRIFT_SHARE = 0.2  # of a credential's life
_PROBE_SECONDS = 25  # the longest that a reading of a clock waits to be sent
_TIME_SERVICES = ("chrony", "chronyd", "ntpsec", "ntpd", "ntp", "systemd-timesyncd")


@dataclass(frozen=True, slots=True)
class Skew:
    """How far a host's clock is ahead of the controller's. Time in transit leaves a range."""

    low: float
    high: float
    likeliest: float

    @property
    def at_least(self) -> float:
        return max(self.low, -self.high, 0)


def decode_probes(sender: Host, control: Control) -> list[Call]:
    """What opens the sender's credential, if it has made one."""
    if not (control.uses_munge and sender.made and sender.made.credential):
        return []
    return [DECODE(sender=sender.name, credential=sender.made.credential)]


def disagreement_probes(host: Host, control: Control) -> list[Call]:
    """If anything is amiss, the host makes a credential too, for the controller to open."""
    skew = measure_skew(host, control)
    drifts = skew and abs(skew.likeliest) >= control.credential_seconds * DRIFT_SHARE
    amiss = drifts or keys_differ(host) or (host.route and not host.is_heard)
    calls = [TIME_SYNC()] if drifts else []
    return [*calls, ENCODE()] if amiss and control.uses_munge and not munged_is_down(host) else calls


def check_key_and_clock(host: Host, control: Control) -> Iterator[Observation]:
    yield from _check_key(host, control)
    yield from _check_clock(host, control)


def keys_differ(host: Host) -> bool:
    return bool(host.opened and host.opened.status == MungeStatus.INVALID)


def measure_skew(host: Host, control: Control) -> Skew | None:
    there, back, ours = host.opened, host.returned, control.host.made
    if there and there.age is not None and back and back.age is not None:
        return Skew(-back.age - 1, there.age + 1, -back.age)
    if there and there.age is not None and ours:
        transit = (there.output.at - ours.output.at).total_seconds() + 2
        return Skew(there.age - transit, there.age + 1, there.age)
    # No credential got through, so each clock is compared with drainbot's own.
    offsets = _clock_offset(host), _clock_offset(control.host)
    if offsets[0] is None or offsets[1] is None:
        return None
    gap = offsets[0] - offsets[1]
    return Skew(gap - _PROBE_SECONDS, gap + _PROBE_SECONDS, gap)


def _check_clock(host: Host, control: Control) -> Iterator[Observation]:
    skew, limit = measure_skew(host, control), control.credential_seconds
    if not skew or skew.at_least < limit * DRIFT_SHARE:
        return
    breaks = skew.at_least > limit or (abs(skew.likeliest) >= limit - 2 and not host.is_heard)
    odd = breaks and control.is_odd_one_out
    wrong = control.host if odd else host
    service, sync = _time_sync(wrong)
    values = {
        "gap": _rounded(abs(skew.likeliest)),
        "direction": "ahead of" if (skew.likeliest > 0) != odd else "behind",
        "limit": duration(timedelta(seconds=limit)),
        "controller": control.name,
        "sync": sync,
        "service": service or "chronyd",
    }
    evidence = [munged.evidence() for munged in (host.opened, host.returned) if munged and munged.age is not None]
    evidence = evidence or [Evidence(f"clocks of {host.name} and {control.name}", f"{skew.likeliest:+.0f} s")]
    if not breaks:
        yield Observation("munge.clock-drift", "measured", values, tuple(evidence), Resume.READY, role=Role.ASIDE)
    elif odd:
        yield Observation("munge.clock-skew", "controller", values, tuple(evidence), confidence=Confidence.LIKELY)
    else:
        yield Observation("munge.clock-skew", "munged" if _only_munged(host) else "host", values, tuple(evidence))


def _check_key(host: Host, control: Control) -> Iterator[Observation]:
    if not keys_differ(host):
        return
    evidence = tuple(munged.evidence() for munged in (host.opened, host.returned) if munged and not munged.same_key)
    if control.is_odd_one_out:
        values = {"controller": control.name}
        yield Observation("munge.key-mismatch", "controller", values, evidence, confidence=Confidence.LIKELY)
    else:
        values = {"controller": control.name, "key": f"{control.name}:/etc/munge/munge.key"}
        yield Observation("munge.key-mismatch", "host", values, evidence)


def _clock_offset(host: Host) -> float | None:
    if host.made and host.made.decoded:
        return host.made.decoded - host.made.output.at.timestamp()
    return host.identity.clock_offset if host.identity else None


def _only_munged(host: Host) -> bool:
    """munged goes by another time than the rest of its host."""
    munged = host.opened if host.opened and host.opened.decoded else host.made
    return bool(munged and munged.decoded and munged.host_time and abs(munged.decoded - munged.host_time) > 60)


def _time_sync(host: Host) -> tuple[str, str]:
    """The host's time service, and a sentence on it."""
    if not host.units:
        return "", "Its time sync could not be read."
    installed = [host.units[name] for name in _TIME_SERVICES if name in host.units]
    unit = max(installed, key=lambda unit: (unit.state == "active", unit.load == "loaded"), default=None)
    if not unit:
        return "", "No time sync service is installed there."
    if unit.state != "active":
        return unit.name, f"Its time sync, {unit.name}, is not running."
    status = host.read(TIME_SYNC, lambda output: clip(output.stdout, 80)) or ""
    if status.endswith("yes"):
        return unit.name, f"{unit.name} runs there and claims to be synchronised, so compare the two hosts' sources."
    return unit.name, f"{unit.name} runs there" + (", but is not synchronised." if status.endswith("no") else ".")


def _rounded(seconds: float) -> str:
    if seconds < 115:
        return f"{round(seconds / 10) * 10} s"
    if seconds < 2 * 3600 - 30:
        return f"{round(seconds / 60)} min"
    return f"{round(seconds / 3600)} h" if seconds < 2 * 86400 else f"{round(seconds / 86400):,} days"


def _rule(case: Case) -> Iterator[Observation | Unread]:
    found = list(check_key_and_clock(case.host, case.control))
    yield from found
    tried = case.host.route or case.host.opened
    if tried and not (found or case.host.authenticates or munged_is_down(case.host)):
        yield Unread("authentication", "no credential got through, in either direction")


KEY_AND_CLOCK = NodeCheck(
    subject="authentication",
    probes=lambda case: [IDENTITY(), UNITS(), *decode_probes(case.control.host, case.control)],
    follow_up=lambda case: disagreement_probes(case.host, case.control),
    rule=_rule,
)
