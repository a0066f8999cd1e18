"""Keeps the last four weeks of job outcomes, reading from accounting only what is new."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from diagnostics.errors import CannotAnswer
from diagnostics.findings import Report, Unread
from diagnostics.slurm.client.events import past_reasons
from diagnostics.slurm.client.outcomes import ENDED_JOBS, STARTED_JOBS, Outcome, ended_between, parse_outcomes
from diagnostics.slurm.node.outcomes import wording
from diagnostics.slurm.node.outcomes.black_holes import Streak, find_streaks, got_going
from diagnostics.slurm.node.outcomes.lemons import Tally, find_lemons, tally
from diagnostics.system import PastReason
from diagnostics.threads import compute
from diagnostics.transport.commands import Call, Transport
from diagnostics.words import count, moment

HOUR, DAY = 3600, 86_400
DAYS = 28
OVERLAP_SECONDS = 120  # slurmdbd may be told of jobs a little out of order
JOBS_A_READ = 50_000


class _Unfinished(CannotAnswer):
    """A read was too large or too slow."""


class JobOutcomes:
    """Today's and yesterday's jobs are kept whole, and each earlier day as a tally."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._lock = asyncio.Lock()
        self._now = 0  # the time of the last read
        self._jobs: dict[tuple[int, int], Outcome] = {}
        self._days: dict[int, Tally] = {}
        self._events: dict[tuple[str, datetime], PastReason] = {}
        self._events_read: datetime | None = None
        self._overran = False  # the last read of new jobs did not finish, and a longer one would not either
        self._skipped_until = 0  # some jobs that ended before this were never read
        self._judged, self._judged_at = Report(), 0.0

    async def black_holes(self) -> Report:
        """Cheap enough for every poll."""
        async with self._lock:
            try:
                streaks = await self._streaks()
            except CannotAnswer as error:
                return Report(unread=(Unread("how jobs ended", str(error)),))
            return Report(findings=wording.black_holes(streaks, self._last_day()), read_at=self._read_at)

    async def judge(self) -> Report:
        """Black holes and lemons. On a busy cluster each call reads a little further back, until it has four weeks."""
        asked = time.monotonic()
        async with self._lock:
            if self._judged_at <= asked:  # those who waited together share one reading, which began after they asked
                began = time.monotonic()
                self._judged, self._judged_at = await self._judge(), began
            return self._judged

    def failed_on(self, node: str, since: datetime | None = None) -> int:
        """How many jobs failed on a node in the last day, or in that part of it since a time."""
        start = since.timestamp() if since else 0
        jobs = self._last_day()
        return sum(job.state in ("FAILED", "NODE_FAIL") and job.end >= start and node in job.nodes for job in jobs)

    @property
    def _read_at(self) -> datetime:
        return datetime.fromtimestamp(self._now, UTC)

    def _last_day(self) -> list[Outcome]:
        return [job for job in self._jobs.values() if job.end >= self._now - DAY]

    async def _judge(self) -> Report:
        try:
            findings = wording.black_holes(await self._streaks(), self._last_day())
        except CannotAnswer as error:
            return Report(unread=(Unread("how jobs ended", str(error)),))
        unread = []
        if self._skipped_until > self._now - DAY:
            before = moment(datetime.fromtimestamp(self._skipped_until, UTC))
            unread.append(Unread(f"some jobs that ended before {before}", "they took too long to read"))
        try:
            await self._read_events()
            await self._read_earlier_days()
        except CannotAnswer as error:
            unread.append(Unread("earlier jobs and outages", str(error)))
        tallies = [*self._days.values(), *(await compute(_tally_by_day, self._jobs.values())).values()]
        lemons = await compute(find_lemons, tallies, self._events.values())
        accused = {node for finding in findings for node in finding.subjects}
        days = len(self._days) + 1
        if days < DAYS and not unread:
            unread.append(Unread(f"jobs that ended more than {count(days, 'day')} ago", "they are read bit by bit"))
        return Report(
            findings=(*findings, *(wording.lemon(one, DAYS) for one in lemons if one.node not in accused)),
            unread=tuple(unread),
            headline=f"{count(sum(day.jobs for day in tallies), 'job')} of the last {count(days, 'day')}",
            read_at=self._read_at,
        )

    async def _streaks(self) -> list[Streak]:
        await self._read_new_jobs()
        if not await compute(find_streaks, self._last_day(), self._returned()):
            return []
        # Only now is it worth asking what still runs, which may clear a node or witness against it.
        self._keep(job for job in await self._read(STARTED_JOBS()) if got_going(job))
        await self._read_events()
        return await compute(find_streaks, self._last_day(), self._returned())

    async def _read_new_jobs(self) -> None:
        newest = max((job.end for job in self._jobs.values() if job.state != "RUNNING"), default=None)
        call = ended_between(newest - OVERLAP_SECONDS) if newest else ENDED_JOBS(start="now-48hours", end="now")
        try:
            jobs = await self._read(ENDED_JOBS(start="now-1hours", end="now") if self._overran else call)
        except (_Unfinished, asyncio.CancelledError):
            self._overran = True
            raise
        if self._overran and (newest or 0) < self._now - HOUR:
            self._skipped_until = self._now - HOUR
        self._overran = False
        yesterday = self._now // DAY - 1
        self._keep(job for job in jobs if newest or job.end // DAY >= yesterday)
        if old := [key for key, job in self._jobs.items() if job.end // DAY < yesterday]:
            self._days |= await compute(_tally_by_day, [self._jobs.pop(key) for key in old])
        first = min(self._days, default=yesterday)
        self._days = {day: self._days.get(day, Tally()) for day in range(max(first, yesterday - DAYS + 1), yesterday)}

    async def _read_earlier_days(self) -> None:
        if missing := DAYS - 1 - len(self._days):
            end = min(self._days, default=self._now // DAY - 1)
            busiest = max([len(self._last_day()), 1, *(day.jobs for day in self._days.values())])
            start = end - min(missing, max(1, JOBS_A_READ // busiest))
            read = await compute(_tally_by_day, await self._read(ended_between(start * DAY, end * DAY - 1)))
            self._days |= {day: read.get(day, Tally()) for day in range(start, end)}

    async def _read_events(self) -> None:
        oldest = self._read_at - timedelta(days=DAYS)
        since = (self._events_read or oldest).replace(minute=0, second=0)  # so that a recording holds this read
        self._events |= {(event.node, event.start): event for event in await past_reasons(self._transport, since)}
        self._events = {key: event for key, event in self._events.items() if not event.end or event.end >= oldest}
        self._events_read = self._read_at - timedelta(hours=1)

    async def _read(self, call: Call) -> list[Outcome]:
        [output] = await self._transport.run([call])
        if not output.ok:
            raise (_Unfinished if output.status is None else CannotAnswer)(f"{output.source} failed ({output.why})")
        self._now = max(self._now, int(output.at.timestamp()))
        return await compute(parse_outcomes, output)

    def _keep(self, jobs: Iterable[Outcome]) -> None:
        self._jobs |= {(job.number, job.start): job for job in jobs if job.end // DAY not in self._days}

    def _returned(self) -> dict[str, int]:
        ended = sorted((event.end, event.node) for event in self._events.values() if event.end)
        return {node: int(end.timestamp()) for end, node in ended}


def _tally_by_day(jobs: Iterable[Outcome]) -> dict[int, Tally]:
    days = defaultdict(list)
    for job in jobs:
        if job.state != "RUNNING":
            days[job.end // DAY].append(job)
    return {day: tally(ended) for day, ended in days.items()}
