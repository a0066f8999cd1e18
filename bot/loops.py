"""Starts and stops the bot's background work."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial

import structlog

from bot.approvals.deadlines import keep_deadlines
from bot.approvals.executor import Executor
from bot.incidents.loops import incident_loops
from bot.ledger.sharing import Loop
from bot.services import Services
from diagnostics.errors import CannotAnswer

ANNOUNCER = "announcer"
STOP_SECONDS = 25

log = structlog.get_logger()


class Loops:
    def __init__(self, services: Services, front_end: Mapping[str, Loop]) -> None:
        """`front_end` holds the loops that speak to Slack."""
        ledger, clusters = services.ledger, services.clusters
        self._loops: dict[str, Loop] = {
            **front_end,
            "executor": Executor(ledger, clusters).run,
            "deadlines": partial(keep_deadlines, ledger),
            **incident_loops(ledger, clusters, services.settings),
        }
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def start(self, on_end: Callable[[], object] = lambda: None) -> None:
        """No loop ends unless it is stopped or has a bug. Either way, `on_end` is called."""
        for name, loop in self._loops.items():
            self._tasks[name] = asyncio.create_task(loop(), name=name)
            self._tasks[name].add_done_callback(lambda _: on_end())

    async def stop(self) -> None:
        """The announcer stays until the others have ended, to say how the last action did."""
        for names in (self._tasks.keys() - {ANNOUNCER}, self._tasks.keys()):
            while running := [self._tasks[name] for name in names if self._tasks[name].cancel()]:
                await asyncio.wait(running, timeout=STOP_SECONDS)
        if ended := [task for task in self._tasks.values() if not task.cancelled()]:
            log.error("background work ended", loop=ended[0].get_name(), exc_info=ended[0].exception())
            raise CannotAnswer("drainbot stopped on a fault of its own; its log has the details for a bug report.")
