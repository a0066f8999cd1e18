"""From the words that somebody typed to exactly what an approver will be shown."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bot.approvals import pins
from bot.approvals.annotations import with_approvals
from bot.approvals.requests import LeftOut, Proposal, without_owner
from bot.approvals.rules import Rules, first_few
from bot.approvals.verdicts import probe, verdicts
from bot.clusters import Cluster
from bot.ledger.store import Ledger
from bot.people.groups import NotAllowed, Person
from bot.people.privacy import admit, channel_viewer
from diagnostics.actions import Action, Target
from diagnostics.errors import BadInput
from diagnostics.findings import Report
from diagnostics.hostlist import fold
from diagnostics.viewer import Private, Shows
from diagnostics.words import clip, listed

WithHistory = Callable[[Ledger, str, Report], Awaitable[Report]]  # adds a cluster's past incidents


@dataclass(frozen=True, slots=True)
class Proposer:
    rules: Rules
    with_history: WithHistory

    async def propose(self, person: Person, cluster: Cluster, action_id: str, text: str, note: str) -> Proposal:
        await self.rules.require_requester(person)
        action = _enabled(cluster, action_id)
        if not self.rules.settings.approvers:
            raise NotAllowed("Nobody can approve a change yet; an administrator can set approvers under [approvals].")
        targets, left_out = await self._choose(cluster, action, await self._read(person, cluster, action, text))
        private = action.subject == "job" and not (await channel_viewer(cluster)).sees(Private.JOBS)
        names = [target.name for target in targets]
        report = await self._diagnose(cluster, names) if action.returns_to_service else None
        return Proposal(
            cluster=cluster.name,
            action=action.id,
            title=action.title,
            verb=action.verb,
            subject=action.subject,
            private=private,
            returns_to_service=action.returns_to_service,
            targets=tuple(map(without_owner, targets) if private else targets),
            commands={target.name: action.describe(target, note) for target in targets} if note else {},
            verdicts=verdicts(report.findings, names) if report else (),
            unread=report.unread if report else (),
            left_out=left_out,
        )

    async def _read(self, person: Person, cluster: Cluster, action: Action, text: str) -> list[Target]:
        """Only what the cluster would show to the requester. A hidden job gets the same answer as a missing one."""
        asker = await self.rules.directory.identify(person)
        viewer = await admit(cluster, asker, Shows.JOBS if action.subject == "job" else Shows.NODES)
        if action.subject != "job" or viewer.sees(Private.JOBS):
            return await action.precheck(cluster.transport, text)
        try:
            jobs = await action.precheck(cluster.transport, text)
        except BadInput:
            raise viewer.no_such_job(text) from None
        if not all(viewer.sees_job(job.owner, job.account) for job in jobs):
            raise viewer.no_such_job(text)
        return jobs

    async def _choose(
        self, cluster: Cluster, action: Action, named: list[Target]
    ) -> tuple[list[Target], tuple[LeftOut, ...]]:
        names, settings = [target.name for target in named], self.rules.settings
        pinned = await pins.pinned(self.rules.ledger, cluster.name, names) if action.returns_to_service else {}
        targets, names_by_why = [], defaultdict(list)
        for target in named:
            if why := pins.in_words(pinned.get(target.name, ())) or target.refusal:
                names_by_why[why].append(target.name)
            else:
                targets.append(target)
        left_out = tuple(LeftOut(fold(names), why) for why, names in names_by_why.items())
        if not targets:
            whys = first_few([f"{clip(out.names, 80)}: {out.why.rstrip('.')}" for out in left_out])
            raise NotAllowed(f"Nothing to {action.verb or action.title.lower()}. {whys or 'None was named'}.")
        limited = action.subject != "job" or "most_nodes" in settings.model_fields_set  # a release has its own limit
        if limited and len(targets) > (most := settings.most_nodes):
            raise BadInput(f"That is {len(targets):,} at once, and a request may name {most:,}; ask for them in parts.")
        return targets, left_out

    async def _diagnose(self, cluster: Cluster, nodes: list[str]) -> Report:
        ledger = self.rules.ledger
        report = await self.with_history(ledger, cluster.name, await probe(ledger, cluster, nodes))
        return await with_approvals(ledger, cluster, report, None)


def _enabled(cluster: Cluster, action_id: str) -> Action:
    if action_id not in cluster.actions:
        allowed = f"allows only {listed(list(cluster.actions), 20)}" if cluster.actions else "is read-only"
        raise NotAllowed(
            f'{cluster.name} {allowed}; an administrator can add "{clip(action_id, 40)}" to its actions setting.'
        )
    return cluster.actions[action_id]
