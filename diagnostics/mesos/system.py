"""A Marathon cluster, behind the same questions as any other."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from http import HTTPStatus

from diagnostics import hostlist
from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.findings import Check, Report, Step, Unread, rank
from diagnostics.mesos import checks, pending, why_node
from diagnostics.mesos.api import read, unread_of
from diagnostics.mesos.master_api import METRICS
from diagnostics.mesos.roster import Member, Roster, State, read_roster
from diagnostics.names import Names
from diagnostics.system import NodeOut, PastReason, Progress, Survey, System
from diagnostics.transport.commands import Transport
from diagnostics.viewer import UNRESTRICTED, Viewer
from diagnostics.words import count

REMEMBERED_FOR = timedelta(days=1)  # after that, an agent that is still missing is taken to be retired


class Marathon(System):
    node_noun = "agent"

    def __init__(self, transport: Transport, inventory: Sequence[str] = (), curl_login: str = "") -> None:
        self._transport, self._inventory, self._curl_login = transport, inventory, curl_login
        self._last_listed: dict[str, datetime] = {}  # the master forgets an agent 75 s after it falls silent

    async def why_pending(self, subject: str, viewer: Viewer = UNRESTRICTED) -> Report:
        return self._with_login(await pending.why_pending(self._transport, subject))

    async def why_failed(self, subject: str, viewer: Viewer = UNRESTRICTED) -> Report:
        """Marathon relaunches a task that fails, so the answer about a waiting app already holds its last failure."""
        return await self.why_pending(subject)

    async def drain_report(self, scope: str) -> Report:
        names = hostlist.expand(scope)
        roster, metrics = await asyncio.gather(self._roster(), read(self._transport, METRICS))
        members = self._members(roster, names, unlisted=False) if names else roster.members
        groups: defaultdict[State, list[Member]] = defaultdict(list)
        for member in members:
            if member.state:
                groups[member.state].append(member)
        findings = [roster.finding(state, groups[state]) for state in State if state in groups]
        out = sum(map(len, groups.values()))
        headline = f"{out:,} of {count(len(members), 'agent')} out" if out else f"No agent is out, of {len(members):,}"
        if metrics.body and metrics.body.unreachable > len(groups[State.GONE]) and not names:
            headline += f" · Mesos counts {count(int(metrics.body.unreachable), 'unreachable agent')}, and names none"
        report = Report(
            findings=tuple(sorted(findings, key=lambda finding: rank(finding.severity))),
            unread=roster.unread + (() if metrics.status == HTTPStatus.NOT_FOUND else unread_of([metrics])),
            headline=headline,
            read_at=roster.at,
        )
        return self._with_login(report)

    async def why_node(
        self, nodes: str, remembered: Sequence[PastReason] = (), progress: Progress | None = None
    ) -> Report:
        names = hostlist.expand(nodes, why_node.MOST_AGENTS)
        if not names:
            raise BadInput("Name an agent, like agent07 or agent[01-04].")
        try:
            roster = await self._roster()
        except CannotAnswer as error:  # as when ZooKeeper is down, which the journals will show
            members = [self._unlisted(name) for name in names]
            report = await why_node.why_node(self._transport, None, members, progress)
            if len(report.unread) == len(members):
                raise
            return replace(report, unread=(Unread("Mesos's agent list", str(error)), *report.unread))
        report = await why_node.why_node(self._transport, roster, self._members(roster, names, unlisted=True), progress)
        return self._with_login(replace(report, unread=roster.unread + report.unread))

    async def survey(self) -> Survey:
        roster = await self._roster()
        out = {
            member.name: NodeOut(
                name=member.name,
                state=member.state.word,
                cause=member.state.cause_id,
                severity=member.state.cause.severity,
                cpus=int(member.resources.cpus),
                gpus=int(member.resources.gpus),
            )
            for member in roster.members
            if member.state
        }
        return Survey(total=len(roster.members), out=tuple(out.values()), read_at=roster.at, unread=roster.unread)

    async def check(self) -> list[Check]:
        return await checks.check(self._transport)

    async def listed(self, names: Collection[str]) -> set[str]:
        roster = await self._roster()
        return {name for name in names if roster.named(name)}

    async def names(self) -> Names:
        return Names(frozenset(member.name for member in (await self._roster()).members))

    async def _roster(self) -> Roster:
        roster = await read_roster(self._transport, self._inventory or list(self._last_listed))
        listed = {member.name: roster.at for member in roster.members if member.agent}
        retired = {member.name for member in roster.members if member.state is State.LEAVING}
        self._last_listed = {
            name: seen
            for name, seen in (self._last_listed | listed).items()
            if roster.at - seen < REMEMBERED_FOR and name not in retired
        }
        return roster

    def _members(self, roster: Roster, names: list[str], unlisted: bool) -> list[Member]:
        members: dict[str, Member] = {}
        for name in names:
            if not (named := roster.named(name)) and not unlisted:
                raise BadInput(f'Mesos lists no agent named "{name}"; check the name, or ask /why-node about it.')
            member = next((one for one in named if one.state), named[0]) if named else self._unlisted(name)
            members[member.name] = member
        return list(members.values())

    def _unlisted(self, name: str) -> Member:
        """An agent that cannot start is never listed, so its journal is read all the same."""
        if self._inventory and name not in self._inventory:
            raise BadInput(f'"{name}" is not one of this cluster\'s agents; check the name.')
        return Member(name, State.UNLISTED)

    def _with_login(self, report: Report) -> Report:
        def step(one: Step) -> Step:
            if self._curl_login and one.command and one.command.startswith("curl -fsS "):
                return replace(one, command=one.command.replace("curl", f"curl {self._curl_login}", 1))
            return one

        findings = (replace(found, next_steps=tuple(map(step, found.next_steps))) for found in report.findings)
        return replace(report, findings=tuple(findings))
