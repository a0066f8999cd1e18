"""Which rank printed a line of a job's output, and on which host, as far as the output itself says."""

import re
from collections.abc import Iterator

from diagnostics.signatures.hits import Block, Hit
from diagnostics.signatures.patterns import compiled, groups
from diagnostics.signatures.signatures import Role
from diagnostics.signatures.subjects import names

_HOST = r"(?P<host>[a-z][\w-]*)(?:\.[\w.-]*\w)?"
_RANK = re.compile(
    r"\[rank ?(\d{1,6})\]|\[\d+,(\d{1,6})\]<std"
    r"|\brank (\d{1,6}) (?:with PID|in communicator)|: task (\d{1,6}): ",
    re.IGNORECASE,
)
_TASK = re.compile(r"(?:^|> |Z ) *(\d{1,6}): ")
_PRINTED_BY = re.compile(
    rf"{_HOST}:\d+:\d+ \[\d+\] |\[(?!rank|default){_HOST.replace('host', 'mpi')} ?:\d{{3,}}(?::\d+:\d+)?\]"
    rf"|slurmstepd-{_HOST.replace('host', 'stepd')}: |srun: error: {_HOST.replace('host', 'task')}: task",
    re.IGNORECASE,
)
_RANK_ON_HOST = (
    rf"^\s*host ?: {_HOST} rank ?: (?P<rank>\d+)",  # torchrun's summary
    rf"^{_HOST}:\d+:\d+ \[\d+\] NCCL INFO (?:\w+ )?comm \S+ rank (?P<rank>\d+) nranks (?P<size>\d+)",
    rf"process rank (?P<rank>\d+) with PID \d+ on node {_HOST}",
)
_ROOT_CAUSE = rf"Root Cause \(first observed failure\):...^\s*host ?: {_HOST} rank ?: (?P<rank>\d+)"
_TASK_ENDED = rf"srun: error: {_HOST}: tasks? (?P<tasks>[\d,-]+): (?P<how>.*)"
_NODE_FAILED = rf"error: Node failure on {_HOST}"
_ENDED_BY_OTHERS = ("terminated", "killed", "force terminated")


def rank_of(hit: Hit) -> int | None:
    """The program's own number for it, or else srun's."""
    if found := _RANK.search(hit.prefix + hit.line):
        return int(found[found.lastindex or 0])
    return _task_of(hit)


def locate(hit: Hit, block: Block) -> tuple[int | None, str | None]:
    """The rank and the host. The host is None unless just one fits, because it may be blamed."""
    rank, task = rank_of(hit), _task_of(hit)
    if "CANCELLED AT" in hit.line.upper():  # whichever host printed that was still alive
        return None, _only({each["host"] for each in _all(_NODE_FAILED, block)})
    if hit.signature.role is Role.FALLOUT and hit.signature.cause == "failure.network":
        return rank, None  # it waited for another rank, which is more likely the one at fault
    printed = _PRINTED_BY.search(hit.line)
    if named := hit.values.get("host") or (printed and printed[printed.lastindex or 0]):
        return rank, _only({named})
    ended = list(_all(_TASK_ENDED, block))
    if task is not None and (hosts := {each["host"] for each in ended if _holds(each["tasks"], task)}):
        return rank, _only(hosts)
    if rank is not None and (hosts := _hosts_of(rank, block)):
        return rank, _only(hosts)
    roots = list(_all(_ROOT_CAUSE, block))
    failed = {each["host"] for each in ended if not each.get("how", "").lower().startswith(_ENDED_BY_OTHERS)}
    if rank is None and len(roots) == 1 and len(failed) <= 1:
        return int(roots[0]["rank"]), _only({roots[0]["host"]})
    # With a rank that no line places, the one host that srun names may be a follower's.
    return rank, None if roots or rank is not None else _only(failed)


def _task_of(hit: Hit) -> int | None:
    label = _TASK.search(hit.prefix)
    return int(label[1]) if label else None


def _hosts_of(rank: int, block: Block) -> set[str]:
    found = [each for form in _RANK_ON_HOST for each in _all(form, block)]
    # NCCL numbers the ranks of each smaller group anew, so only its largest group has the job's own numbers.
    world = max((int(each.get("size", 0)) for each in found), default=0)
    return {each["host"] for each in found if int(each["rank"]) == rank and int(each.get("size", world)) == world}


def _all(form: str, block: Block) -> Iterator[dict[str, str]]:
    return map(groups, compiled(form).finditer(block.text))


def _holds(tasks: str, task: int) -> bool:
    spans = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", tasks)
    return any(int(low) <= task <= int(high or low) for low, high in spans)


def _only(hosts: set[str]) -> str | None:
    named = [name for host in hosts for name in names(host)]
    return named[0] if len(named) == 1 else None
