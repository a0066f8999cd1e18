"""Stops asking a slurmctld that does not answer, so that nobody waits out its timeouts and no requests pile up."""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

from diagnostics.errors import CannotAnswer
from diagnostics.slurm.client.replies import controller_is_silent
from diagnostics.slurm.client.running_config import RUNNING_CONFIG
from diagnostics.transport.commands import Call, Command, Output, Transport, source_of

TRIAL_SECONDS = 1.5  # by then a controller that is back has answered a new trial
FAILURE_LASTS = timedelta(minutes=1)  # an older one says nothing of the present, and a login can outlast the trial


class CircuitBreaker:
    """After one call finds the controller silent, the next ones fail in the same way at once.

    Meanwhile one trial call at a time is kept waiting on it, and the first answer lets calls through again.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._failure: Output | None = None
        self._trial: asyncio.Task[None] | None = None
        self._trial_began = 0.0

    async def run(self, calls: Sequence[Call], host: str | None = None) -> list[Output]:
        asking = [call for call in calls if host is None and _asks_controller(call.command)]
        if self._failure and datetime.now(UTC) - self._failure.at > FAILURE_LASTS:
            self._failure = None
        if asking and self._failure:
            if not self._trial or self._trial.done():
                self._trial, self._trial_began = asyncio.create_task(self._try()), time.monotonic()
            await asyncio.wait([self._trial], timeout=self._trial_began + TRIAL_SECONDS - time.monotonic())
        failure = self._failure
        outputs = {call: replace(failure, source=source_of(call, None)) for call in asking} if failure else {}
        if rest := [call for call in calls if call not in outputs]:
            outputs |= zip(rest, await self._transport.run(rest, host), strict=True)
        if not failure and (silent := [outputs[call] for call in asking if controller_is_silent(outputs[call])]):
            self._failure = silent[0]
        return [outputs[call] for call in calls]

    async def close(self) -> None:
        await self._transport.close()

    async def _try(self) -> None:
        output = None
        with suppress(CannotAnswer):  # the login host's own trouble, which the next call will report
            [output] = await self._transport.run([RUNNING_CONFIG()])
        self._failure = output if output and controller_is_silent(output) else None


@cache
def _asks_controller(command: Command) -> bool:
    """Whether it is of no use without slurmctld. A ping is how a diagnosis asks which controller is down."""
    return bool(re.match(r"[{ ]*(scontrol (?!ping)|squeue |sinfo |sprio |sshare )", command.script))
