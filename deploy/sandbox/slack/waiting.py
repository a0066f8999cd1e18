"""Waiting for the app, with a deadline and a useful complaint."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from deploy.sandbox.slack.workspace import Workspace

Found = TypeVar("Found")

DEADLINE_SECONDS = 30.0


async def wait_for(workspace: Workspace, what: str, look: Callable[[], Found | None], within: float) -> Found:
    deadline = time.monotonic() + within
    while not (found := look()):
        if time.monotonic() > deadline:
            present = [*workspace.messages[-20:], *workspace.modals.values(), *workspace.homes.values()]
            lines = [*map(repr, present), *(f"violation: {each}" for each in workspace.violations)]
            raise AssertionError(
                "\n  ".join([f"Waited {within:g} s for {what}. Slack holds:", *(lines or ["nothing"])])
            )
        await asyncio.sleep(0.02)
    return found
