"""What could not be read, with the hosts that have the same gap in one line."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from diagnostics import hostlist
from diagnostics.findings import Resume, Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import Result
from diagnostics.slurm.node.host import Host
from diagnostics.slurm.node.readings.logs import LOG
from diagnostics.words import listed

Gap = tuple[str, Unread]  # a host, and what could not be read there


def gaps_on(hosts: Iterable[Host]) -> Iterator[Gap]:
    for host in hosts:
        if host.barrier:
            yield host.name, Unread("SSH", str(host.barrier))
        yield from _failed_probes(host)


def gaps_in(cases: Iterable[Case], results: Mapping[str, Sequence[Result]]) -> Iterator[Gap]:
    for case in cases:
        its = results[case.node.name]
        # One fault, such as in MUNGE, keeps other checks from proving anything. That is no news.
        broken = any(seen.resume is Resume.WILL_FAIL for result in its for seen in result.faults)
        if not (broken and case.entered):
            yield from ((case.node.name, unread) for result in its for unread in result.unread)
        yield from _failed_probes(case.host)


def unread_lines(gaps: Iterable[Gap]) -> tuple[Unread, ...]:
    hosts: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, unread in gaps:
        hosts[unread.source, re.sub(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", "\0", unread.why)].append(name)
    sources: dict[tuple[tuple[str, ...], str], list[str]] = defaultdict(list)
    for (source, why), names in hosts.items():
        sources[tuple(sorted(set(names))), why].append(source)
    return tuple(
        Unread(f"{listed(labels, 4)} on {hostlist.fold(names)}", why.replace("\0", hostlist.brief(names)), names)
        for (names, why), labels in sources.items()
    )


def _failed_probes(host: Host) -> Iterator[Gap]:
    for call, output in host.outputs.items():
        if not output.ok:
            yield (
                host.name,
                Unread(f"{call.args[0][1]}'s log" if call.command is LOG else call.command.label, output.why),
            )
