"""The settings of a Slurm cluster."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from diagnostics.actions import Action
from diagnostics.findings import Check
from diagnostics.site import Site
from diagnostics.slurm.actions import ACTIONS
from diagnostics.slurm.actions.testing.action import configured
from diagnostics.slurm.actions.testing.plan import JobSettings
from diagnostics.slurm.client.controller import CircuitBreaker
from diagnostics.slurm.client.privacy import read_private_data, read_rights
from diagnostics.slurm.setup_check import with_one_level
from diagnostics.slurm.system import Slurm
from diagnostics.system import System
from diagnostics.transport.commands import PATH, Transport
from diagnostics.viewer import Viewer


class SlurmSite(Site):
    offered_actions: ClassVar[Mapping[str, Action]] = ACTIONS

    kind: Literal["slurm"] = "slurm"
    """Slurm, with or without AWS ParallelCluster. The default."""
    slurm_bin: str | None = None
    """The folder of Slurm's commands on the cluster. Unset: PATH, then the usual prefixes."""
    test_script: Annotated[str, Field(pattern=f"^{PATH}$")] | None = None
    """The full path, on the nodes, of a program that the action `test` runs after its own checks. Exit status 0 is a
    pass. Unset: the built-in checks alone."""
    test_minutes: Annotated[int, Field(ge=1, le=1440)] = 10
    """How long the job of the action `test` may run before it counts as failed."""

    def enabled_actions(self) -> dict[str, Action]:
        actions = super().enabled_actions()
        if "test" in actions:
            job = JobSettings(script=self.test_script or "", minutes=self.test_minutes)
            actions["test"] = configured(actions["test"], job)
        return actions

    def system(self, transport: Transport) -> System:
        return Slurm(transport)

    def with_breaker(self, transport: Transport) -> Transport:
        return CircuitBreaker(transport)

    async def check(self, system: System, transport: Transport) -> list[Check]:
        return await with_one_level(transport, await super().check(system, transport))

    async def check_actions(self, transport: Transport) -> list[Check]:
        checks = (self.offered_actions[name].check for name in self.actions)
        return [await check(transport) for check in checks if check]

    async def anybody(self, transport: Transport) -> Viewer:
        return await read_private_data(transport, ask_dbd=not self.replay)

    async def viewer(self, transport: Transport, anybody: Viewer, user: str) -> Viewer:
        rights = await read_rights(transport, user)
        if rights.operator:
            return Viewer(hidden=frozenset(), user=user)
        return replace(anybody, user=user, coordinates=rights.coordinates)

    def search_path(self) -> str:
        return f"{self.slurm_bin}:{self.slurm_bin}/../sbin" if self.slurm_bin else ""
