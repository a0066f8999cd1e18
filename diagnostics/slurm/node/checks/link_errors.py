"""Links that keep dropping, or whose errors rise. Counters add up and stop at their top, so only a rise is proof."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from diagnostics.findings import Confidence, Evidence, Resume, Severity, Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck, usual
from diagnostics.slurm.node.checks.links import files_by_port
from diagnostics.slurm.node.host import read_all
from diagnostics.slurm.node.observation import Observation, Role
from diagnostics.transport.commands import Call, Command, Output
from diagnostics.words import age, count

_READ = r"""cd /sys/class || exit
grep -sHvx 0 net/*/carrier_changes net/*/statistics/rx_crc_errors infiniband/*/ports/*/counters/link_downed \
  infiniband/*/ports/*/counters/symbol_error infiniband/*/ports/*/counters/port_rcv_errors; true"""
COUNTERS = Command("node.link-counters", _READ, label="link counters")
COUNTERS_AGAIN = Command("node.link-counters-again", f"sleep 3; {_READ}", label="link counters")

_DROPS_AT_BOOT = 2
_DROPS_AN_HOUR = 2  # one may be a cable that somebody moved
_DROPS_A_DAY = 5
_ERRORS_AN_HOUR = 120  # what a bit error rate of 1e-12 allows
_FEWEST_ERRORS = 10


@dataclass(frozen=True, slots=True)
class Counters:
    at: datetime
    drops: Mapping[str, int]  # by port, like the errors
    errors: Mapping[str, int]

    @classmethod
    def parse(cls, output: Output) -> "Counters":
        drops, errors = {}, {}
        for port, files in files_by_port(output).items():
            counts = {name: int(text) for name, text in files.items() if text.isdecimal()}
            drops[port] = counts.pop("link_downed", 0) + counts.pop("carrier_changes", 0) // 2
            errors[port] = sum(counts.values())
        return cls(output.at, drops, errors)


def _follow_up(case: Case) -> list[Call]:
    """A second reading, where the first shows something that may be rising and no sweep has left an earlier one."""
    now = case.host.read(COUNTERS, Counters.parse)
    if not now or case.last_sweep:
        return []
    suspect = any(now.drops[port] > _DROPS_AT_BOOT or now.errors[port] >= _FEWEST_ERRORS for port in now.drops)
    return [COUNTERS_AGAIN()] if suspect else []


def _rule(case: Case) -> Iterator[Observation | Unread]:
    if not (now := case.host.read(COUNTERS, Counters.parse)):
        return
    source, booted = f"link counters on {case.node.name}", case.host.identity.booted if case.host.identity else None
    before = case.last_sweep.read(COUNTERS, Counters.parse) if case.last_sweep else None
    rising = []
    if again := case.host.read(COUNTERS_AGAIN, Counters.parse):
        rising = list(_rises(now, again, source, fewest_drops=1))
    elif _follow_up(case):
        yield Unread("a second reading of the link counters", "without it, a rise cannot be ruled out")
    elif before and not (booted and booted > before.at):
        rising = list(_rises(before, now, source, fewest_drops=_DROPS_AN_HOUR))
    yield from rising
    if booted and not rising:
        yield from _dropped_since_boot(case, now, now.at - booted, source)


def _rises(first: Counters, second: Counters, source: str, *, fewest_drops: int) -> Iterator[Observation]:
    span = second.at - first.at
    hours = span / timedelta(hours=1)
    for port in sorted(second.drops):
        drops, errors = second.drops[port] - first.drops.get(port, 0), second.errors[port] - first.errors.get(port, 0)
        if drops >= max(fewest_drops, _DROPS_AN_HOUR * int(hours)):
            evidence = (Evidence(source, f"{port} went down {count(drops, 'time')} in {age(span)}"),)
            yield Observation("node.link-degraded", "flapping", {"port": port}, evidence)
        elif errors >= max(_FEWEST_ERRORS, _ERRORS_AN_HOUR * hours):
            evidence = (Evidence(source, f"{port} counted {count(errors, 'error')} in {age(span)}"),)
            yield Observation("node.link-degraded", "errors", {"port": port}, evidence, confidence=Confidence.LIKELY)


def _dropped_since_boot(case: Case, now: Counters, uptime: timedelta, source: str) -> Iterator[Observation]:
    theirs = read_all(case.peers, COUNTERS, Counters.parse)
    for port, drops in sorted(now.drops.items()):
        many = drops >= _DROPS_A_DAY * max(1, uptime / timedelta(days=1)) and drops != 255  # link_downed's top
        if many and usual(other.drops.get(port, 0) * 4 < drops for other in theirs):
            evidence = (Evidence(source, f"{port} went down {drops:,} times in {age(uptime)}"),)
            yield Observation(
                "node.link-degraded",
                "flapped",
                {"port": port},
                evidence,
                Resume.UNKNOWN,
                Confidence.POSSIBLE,
                Severity.WARNING,
                role=Role.ASIDE,
            )


LINK_ERRORS = NodeCheck(
    subject="links",
    probes=lambda case: [COUNTERS()],
    follow_up=_follow_up,
    rule=_rule,
    needed_for=(),
    asks_peers=True,
    remembers=COUNTERS,
)
