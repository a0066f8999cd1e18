"""The settings that every kind of cluster has, and the way from settings to a System."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from diagnostics.actions import Action
from diagnostics.findings import Check
from diagnostics.system import System
from diagnostics.transport.commands import Transport
from diagnostics.viewer import Viewer
from diagnostics.words import listed


def _as_list(value: object) -> object:
    """One name may stand for a list, and a variable holds a list as `a,b` or `["a", "b"]`."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith('["') or value == "[]" else value.replace(",", " ").split()


def _not_empty(value: object) -> object:
    if value == "":
        raise ValueError("it is empty; give a path, or leave the setting out")
    return value


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
UserPath = Annotated[Path, BeforeValidator(_not_empty), AfterValidator(Path.expanduser)]


class Section(BaseModel):
    """A table of the settings file. A field's docstring is its entry in the manual."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Site(Section, ABC):
    offered_actions: ClassVar[Mapping[str, Action]] = {}

    kind: str
    ssh: Names = ()
    """The login host as `[user@]host`, or a list that is tried in order. Unset: commands run on this host."""
    ssh_config: UserPath | None = None
    """An OpenSSH client config, as for `ssh -F`. Unset: `~/.ssh/config` and `/etc/ssh/ssh_config`."""
    action_key: UserPath | None = None
    """A separate private key for actions, as the gate expects. Unset: the key that reads."""
    probe_nodes: bool = True
    """Whether to log in to nodes. Without it, answers rest on what the scheduler knows."""
    replay: UserPath | None = None
    """A recording to answer from, in place of the cluster: for a demo or for practice."""
    actions: Names = ()
    """The changes that may be requested and approved. Unset: read-only."""
    watch_seconds: Annotated[float, Field(ge=1)] | None = None
    """How often the watcher looks for nodes that have dropped out. Unset: no watcher."""
    channels: Names = ()
    """Ids of the Slack channels in which this cluster is the default."""

    @model_validator(mode="after")
    def _actions_exist(self) -> Self:
        if unknown := [action for action in self.actions if action not in self.offered_actions]:
            raise ValueError(f'"{unknown[0]}" is not an action; choose from {listed(list(self.offered_actions), 20)}')
        return self

    @abstractmethod
    def system(self, transport: Transport) -> System: ...

    def transport(self) -> Transport:
        """Connects on first use."""
        from diagnostics.transport.ssh import Ssh  # asyncssh takes long to import, and most commands never need it

        return Ssh(
            self.ssh,
            config=self.ssh_config,
            action_key=self.action_key,
            probe_nodes=self.probe_nodes,
            search_path=self.search_path(),
        )

    def with_breaker(self, transport: Transport) -> Transport:
        """For reads, which then fail at once while the scheduler is known not to answer."""
        return transport

    async def check(self, system: System, transport: Transport) -> list[Check]:
        """The cluster's set-up and, if that is sound, its actions."""
        checks = await system.check()
        if self.actions and all(check.passed or not check.required for check in checks):
            checks += await self.check_actions(transport)
        return checks

    def enabled_actions(self) -> dict[str, Action]:
        return {name: self.offered_actions[name] for name in self.actions}

    async def check_actions(self, transport: Transport) -> list[Check]:
        """Whether the cluster would accept the enabled actions. Changes nothing."""
        return []

    async def anybody(self, transport: Transport) -> Viewer:
        """What the cluster shows to all its users alike."""
        return Viewer(hidden=frozenset())

    async def viewer(self, transport: Transport, anybody: Viewer, user: str) -> Viewer:
        """What a cluster that hides something shows to one user."""
        return replace(anybody, user=user)

    def search_path(self) -> str:
        """Folders to search for commands before the account's own PATH."""
        return ""
