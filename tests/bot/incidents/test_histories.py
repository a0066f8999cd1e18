"""Random shifts: outages, relapses, drains, silences and restarts, on the same few nodes."""

import random
from datetime import timedelta

import pytest

from bot.incidents import responses, silences
from bot.incidents.records import IncidentEvent, absences, muted_until
from bot.incidents.reports.handover import handovers
from bot.incidents.reports.rca import rca
from bot.ledger.store import Query
from diagnostics.errors import BadInput
from diagnostics.viewer import UNRESTRICTED
from tests.bot.incidents.rig import KIM, MUNGE, SLURMD, START

NODES = ("n1", "n2", "n3")
HOUR = timedelta(hours=1)
TOGETHER = timedelta(minutes=16)  # a node this soon after another belongs to the call for that one


class Shift:
    """It keeps its own account of what is true, from what it does to the cluster."""

    def __init__(self, rig, seed):
        self.rig, self.system, self.random = rig, rig.system, random.Random(seed)
        self.failed_at, self.planned = {}, set()
        self.hours = self.planned_hours = 0

    async def step(self):
        node, rig = self.random.choice(NODES), self.rig
        events = ["fail"] * 4 + ["mend"] * 5 + ["drain", "futile", "ack", "snooze", "mute", "unmute", "restart", "wait"]
        event = self.random.choice(events)
        if event == "mend":
            self.system.mend(node)
            self.failed_at.pop(node, None)
            self.planned.discard(node)
        elif event == "drain" and node not in self.system.out:
            self.system.drain(node)
            self.planned.add(node)
        elif (event == "fail" and node not in self.system.out) or (event == "futile" and node in self.system.out):
            self.system.fail(node, self.system.faults.get(node) or self.random.choice((MUNGE, SLURMD)))
            self.system.show(node, *(("down*", "Not responding", "slurm") if event == "fail" else ()))
            self.failed_at.setdefault(node, rig.time)
            self.planned.discard(node)
        elif event == "restart":
            rig.restart()
        else:
            await self.respond(event, node)
        await rig.poll(1, milliseconds=1)  # so that the watcher's times are exact
        await self.wait(timedelta(seconds=30))
        await self.wait(timedelta(minutes=self.random.choice((0, 1, 20, 70))))

    async def respond(self, event, node):
        ledger, absence = self.rig.ledger, (await absences(self.rig.ledger, "hpc1")).get(node)
        try:
            if event == "mute":
                await silences.mute(ledger, KIM, "hpc1", HOUR, "")
            elif event == "unmute":
                await silences.unmute(ledger, KIM, "hpc1")
            elif event == "ack" and absence and absence.incident:
                await responses.acknowledge(ledger, KIM, absence.incident)
            elif event == "snooze" and absence and absence.incident:
                await silences.snooze(ledger, KIM, absence.incident, HOUR)
        except BadInput:
            pass  # it was already so

    async def wait(self, span):
        self.hours += len(self.system.out) * (span / HOUR)
        self.planned_hours += len(self.planned) * (span / HOUR)
        await self.rig.poll(1, seconds=span.total_seconds())

    async def unheard(self):
        """The nodes that failed over 15 minutes ago, and of which nobody has been told though no silence holds."""
        ledger, now = self.rig.ledger, self.rig.time
        late = {node: at for node, at in self.failed_at.items() if now - at > TOGETHER}
        if not late or await muted_until(ledger, "hpc1"):
            return []
        await self.rig.poll(1, milliseconds=1)
        incidents, known = {one.number: one for one in await self.rig.incidents()}, await absences(ledger, "hpc1")
        unheard = []
        for node, at in late.items():
            incident = incidents[known[node].incident]
            entries = await ledger.entries(Query(topic=incident.topic))
            joined = [e.at for e in entries if e.kind in (IncidentEvent.OPENED, IncidentEvent.JOINED) and e.at < at]
            heard = [
                entry.at
                for entry in entries
                if entry.kind in (IncidentEvent.PAGED, IncidentEvent.ACKNOWLEDGED) or entry.data.get("paged")
            ]
            is_first_time = not incident.relapses.get(node)
            with_others = is_first_time and heard and (joined or incident.reopened)
            if not (silences.is_snoozed(incident, now) or with_others or any(time >= at for time in heard)):
                unheard.append(node)
            assert not incident.resolved
        return unheard


@pytest.mark.parametrize(
    ("seed", "steps"), [(0, 15), *(pytest.param(seed, 40, marks=pytest.mark.long) for seed in range(1, 13))]
)
async def test_no_unplanned_outage_stays_silent_and_the_hours_add_up(rig, seed, steps):
    shift = Shift(rig, seed)
    for _ in range(steps):
        await shift.step()
        assert await shift.unheard() == []
    [found] = await handovers(rig.ledger, START, viewer=UNRESTRICTED)
    assert found.losses.node_hours == pytest.approx(shift.hours, abs=1e-3)
    assert found.losses.deliberate_node_hours == pytest.approx(shift.planned_hours, abs=1e-3)
    reports = [await rca(rig.ledger, incident.number, UNRESTRICTED) for incident in await rig.incidents()]
    assert sum(report.losses.node_hours for report in reports) == pytest.approx(shift.hours, abs=1e-2)
    for report in reports:
        seconds = sum(len(impact.nodes) * impact.out_seconds for impact in report.impacts)
        assert seconds == pytest.approx(3600 * report.losses.node_hours, abs=1)
