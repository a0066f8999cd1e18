"""A node whose epilog fails at each job, under random orders of polls, probes and resumes."""

import asyncio
import random
from dataclasses import replace
from datetime import timedelta

import pytest

from bot.incidents.records import IncidentEvent
from bot.incidents.resumes import returns_of
from diagnostics.findings import Confidence, Report, Resume, Severity
from tests.bot.incidents.rig import SILENT, finding

EPILOG = "node.epilog-failed"


class Flaps:
    """A probe may read the node, and end, any number of polls after it began."""

    def __init__(self, rig, seed):
        self.rig, self.random, self.gates = rig, random.Random(seed), {}
        self.haste = self.random.choice((0.2, 0.5, 1))
        rig.system.why_node = self.why_node

    async def why_node(self, nodes, remembered=()):
        gate = self.gates[asyncio.current_task()] = asyncio.Semaphore(0)
        await gate.acquire()
        if not (out := self.rig.system.out.get("n1")):
            report = Report(passed=("n1",))
        elif out.reason:
            report = Report(findings=(finding(EPILOG, ["n1"]),))
        else:
            unproven = replace(finding(SILENT, ["n1"]), resume=Resume.UNKNOWN, confidence=Confidence.POSSIBLE)
            well = finding("node.recovered", ["n1"], severity=Severity.WARNING)
            report = Report(findings=(self.random.choice((unproven, well)),))
        await gate.acquire()
        return report

    async def poll(self, *choices):
        for _ in range(self.random.choice(choices)):
            for task in self.rig.watcher.probes.values():
                while not task.done() and task not in self.gates:
                    await asyncio.sleep(0.001)
                for _ in range(2):
                    if not task.done() and self.random.random() < self.haste:
                        self.gates[task].release()
                        await asyncio.sleep(0)
            self.rig.time += timedelta(seconds=self.random.choice((2, 2, 7)))
            await self.rig.watcher.poll()

    def drain(self):
        self.rig.system.show("n1", "drained", "Epilog error", "slurm", EPILOG)

    async def flap(self):
        for state in ("completing*", "idle*"):
            self.rig.system.show("n1", state)
            await self.poll(*((0, 0, 1) if state == "completing*" else (1, 1, 3, 8)))
        self.rig.system.hide("n1")
        await self.poll(0, 1, 2, 8)
        self.drain()
        await self.poll(1, 1, 2, 6)


@pytest.mark.parametrize("seed", [2, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(3, 20))])
async def test_a_flapping_node_keeps_one_incident_and_its_name_and_no_resume_holds(rig, seed):
    flaps = Flaps(rig, seed)
    flaps.drain()
    while not await rig.incidents():
        await flaps.poll(1)
    for _ in range(10):
        await flaps.flap()
        assert [one.cause for one in await rig.incidents()] == [EPILOG]
    flaps.haste = 1
    await flaps.poll(8)
    assert [(one.cause, one.resolved) for one in await rig.incidents()] == [(EPILOG, None)]
    assert await rig.calls() <= 2
    assert [one.held for one in (await returns_of(rig.ledger, "hpc1", ["n1"]))["n1"]] == [False] * 10
    assert not [text for text in await rig.texts(IncidentEvent.RELAPSED) if "failed again" not in text]
