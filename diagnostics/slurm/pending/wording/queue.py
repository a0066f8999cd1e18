"""For a job that only has to wait: who is ahead of it, and who holds the limit that it waits on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from diagnostics.findings import Evidence, Unread
from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.client.table import columns, epoch, rows
from diagnostics.slurm.client.users import is_word
from diagnostics.slurm.pending.model.facts import Facts
from diagnostics.slurm.pending.model.obstacles import Holders
from diagnostics.threads import compute
from diagnostics.transport.commands import WORD, WORDS, Command, Output, Transport
from diagnostics.words import count, listed, moment

# Both depend on the partition alone, so all who ask share one read. Jobs that are alike make one line: "values: ids".
_RUNS = r'values != last { printf "\n%s:", last = values } { printf " %s", $1 }'
QUEUE = Command(
    "slurm.ready-jobs",
    r"""queue=$(squeue --noheader --all --states=PD -p "$partitions" -o '%A %Q %v %r') &&
printf '%s\n' "$queue" | awk '$4 !~ /^(Priority|Resources|None|Nodes|Licenses)/ { next } { values = $2 " " $3 } """
    f"{_RUNS}'",
    {"partitions": WORDS},
    label="squeue",
    max_bytes=20_000_000,
)
_FACTORS = (
    *("time in the queue", "association priority", "fair share", "job size", "partition", "QOS", "nice value"),
    *("site factor", "TRES factor"),
)
FACTORS = Command(
    "slurm.priority-factors",
    r"""factors=$(sprio --noheader -p "$partitions" -o '%i %A %B %F %J %P %Q %N %S %T') &&
printf '%s\n' "$factors" | awk 'NF < 9 { next } {
  tres = 0; for (i = split($10, each, /[=,]/); i > 0; i -= 2) tres += each[i]
  values = sprintf("%s %s %s %s %s %s %.0f %s %.0f", $2, $3, $4, $5, $6, $7, -$8, $9, tres) } """
    f"{_RUNS}'",
    {"partitions": WORDS},
    label="sprio",
    max_bytes=20_000_000,
)
_FIELDS = ("JobArrayID", "UserName", "UserID", "Account", "QOS", "Partition", "Licenses", "EndTime", "tres-alloc")
RUNNING = Command(
    "slurm.running-jobs",
    f'squeue --noheader --all --noconvert --states=R,CF,S {columns(_FIELDS)} ${{user:+-u "$user"}}',
    {"user": f"({WORD})?"},
    label="squeue",
    max_bytes=40_000_000,
)
_MOST_NARROW_READS = 4


@dataclass(frozen=True, slots=True)
class Standing:
    text: str = ""
    ahead: int | None = None
    evidence: tuple[Evidence, ...] = ()
    unread: tuple[Unread, ...] = ()


async def read_place(transport: Transport, job: Job, facts: Facts) -> Standing:
    """A job in a reservation competes only with the others in it."""
    partitions, reservation = job.request.partition, job.request.reservation
    if not all(map(is_word, partitions.split(","))):
        return Standing()
    multifactor = facts.has("PriorityType", "priority/multifactor") and not reservation
    queue, *factors = await transport.run(
        [QUEUE(partitions=partitions), *([FACTORS(partitions=partitions)] if multifactor else [])]
    )
    unread = tuple(output.unread() for output in (queue, *factors) if not output.ok)
    if not queue.ok:
        return Standing(unread=unread)
    return replace(await compute(_place, job, queue, factors), unread=unread)


def _place(job: Job, queue: Output, factors: Sequence[Output]) -> Standing:
    partitions, reservation = job.request.partition, job.request.reservation
    ahead, others = _rivals(job, queue)
    where = f"partitions {listed(partitions.split(','))}" if "," in partitions else f"partition {partitions}"
    where = f"reservation {reservation}" if reservation else where
    text = f"It is number {len(ahead) + 1:,} of {count(others + 1, 'job')} ready to run in {where}."
    text = text if others else f"No other job is ready to run in {where}."
    gaps = _gaps(job, ahead, factors[0]) if factors and factors[0].ok else []
    if gaps and max(gaps) > 0:
        factor = _FACTORS[gaps.index(max(gaps))]
        text += f" Its {factor} holds it back most: {count(max(gaps), 'point')} below the average of the jobs ahead."
    elif ahead and max(ahead) < job.number:
        text += " Those ahead were submitted earlier."
    return Standing(text, len(ahead))


def _runs(output: Output) -> Iterator[tuple[list[str], set[int]]]:
    for line in filter(None, output.stdout.splitlines()):
        values, _, numbers = line.rpartition(":")
        yield values.split(), set(map(int, numbers.split()))


def _rivals(job: Job, queue: Output) -> tuple[set[int], int]:
    """The jobs ahead of it, and how many others there are in all."""
    ahead, others = set[int](), set[int]()
    for (priority, reservation), numbers in _runs(queue):
        if reservation == (job.request.reservation or "(null)"):
            others |= numbers
            ahead |= {number for number in numbers if (int(priority), -number) > (job.priority, -job.number)}
    return ahead - {job.number}, len(others - {job.number})


def _gaps(job: Job, ahead: set[int], factors: Output) -> list[int]:
    """For each factor, how far the job is below the average of the jobs ahead."""
    own, rivals = list[float](), list[tuple[list[float], int]]()
    for values, numbers in _runs(factors):
        own = list(map(float, values)) if job.number in numbers else own
        rivals += [(list(map(float, values)), size)] if (size := len(numbers & ahead)) else []
    total = sum(size for _, size in rivals)
    return [round(sum(row[n] * size for row, size in rivals) / total - mine) for n, mine in enumerate(own) if total]


async def read_holders(transport: Transport, holders: Holders, facts: Facts) -> Standing:
    """One user's jobs are a narrow read. For more than a few users, the whole table costs less."""
    few = 0 < len(holders.owners) <= _MOST_NARROW_READS and all(map(is_word, holders.owners))
    outputs = await transport.run([RUNNING(user=user) for user in (holders.owners if few else [""])])
    if unread := tuple(output.unread() for output in outputs if not output.ok):
        return Standing(unread=unread[:1])
    found = await compute(
        lambda: [row for output in outputs for row in rows(output, _FIELDS) if _holds(row, holders, facts)]
    )
    if not found:
        return Standing()
    found.sort(key=lambda row: units.number(row["EndTime"], units.UNLIMITED))
    names = [f"{row['JobArrayID']} ({row['UserName']})" for row in found]
    text = f"In use by {'job' if len(found) == 1 else 'jobs'} {listed(names, most=4)}"
    end = epoch(found[0]["EndTime"])
    text += f"; {'it' if len(found) == 1 else 'the first'} reaches its time limit at {moment(end)}." if end else "."
    evidence = (
        Evidence("squeue", f"{name}: {row['tres-alloc']}") for name, row in zip(names[:20], found, strict=False)
    )
    return Standing(text, evidence=tuple(evidence))


def _holds(row: dict[str, str], holders: Holders, facts: Facts) -> bool:
    partition = (facts.partitions or {}).get(row["Partition"])
    resources = {"", *units.tres(row["tres-alloc"])}
    resources |= {f"license/{item.partition(':')[0]}" for item in row["Licenses"].split(",")}
    return (
        (not holders.owners or row["UserName"] in holders.owners or row["UserID"] in holders.owners)
        and (not holders.accounts or row["Account"] in holders.accounts)
        and holders.qos in ("", row["QOS"], partition and partition.qos)
        and holders.resource in resources
    )
