"""From the words that somebody typed to exactly what an approver will be shown."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

import structlog

from bot.approvals.pins import pinned
from bot.approvals.requests import LeftOut, NodeVerdict, Proposal
from bot.clusters import Cluster
from bot.ledger.reasons import remembered
from bot.ledger.store import Ledger
from bot.people.groups import NotAllowed
from bot.questions.answering import with_memory
from diagnostics.actions import Action
from diagnostics.errors import BadInput, Refusal
from diagnostics.findings import Finding, Report, Resume, Unread, rank
from diagnostics.hostlist import fold
from diagnostics.words import clip, listed

PROBE_SECONDS = 90
NO_VERDICT = "I could not tell whether this would hold."

log = structlog.get_logger()


def enabled(cluster: Cluster, action_id: str) -> Action:
    if action_id not in cluster.actions:
        allowed = f"allows only {listed(list(cluster.actions), 20)}" if cluster.actions else "is read-only"
        raise NotAllowed(
            f'{cluster.name} {allowed}; an administrator can add "{clip(action_id, 40)}" to its `actions` setting.'
        )
    return cluster.actions[action_id]


async def propose(ledger: Ledger, cluster: Cluster, action: Action, text: str, note: str, most: int) -> Proposal:
    named = await action.precheck(cluster.transport, text)
    names = [target.name for target in named]
    pins = await pinned(ledger, cluster.name, names) if action.returns_to_service else {}
    targets, names_by_why = [], defaultdict(list)
    for target in named:
        if why := str(pins.get(target.name, target.refusal)):
            names_by_why[why].append(target.name)
        else:
            targets.append(target)
    left_out = tuple(LeftOut(fold(names), why) for why, names in names_by_why.items())
    if not targets:
        whys = "; ".join(f"{clip(out.names, 80)}: {out.why.rstrip('.')}" for out in left_out[:5]) or "none was named"
        raise NotAllowed(f"Nothing to {action.title.lower()}. {whys}.")
    if len(targets) > most:
        raise BadInput(f"That is {len(targets):,} at once, and a request may name {most:,}; ask for them in parts.")

    names = [target.name for target in targets]
    report = await _probe(ledger, cluster, names) if action.returns_to_service else None
    return Proposal(
        cluster=cluster.name,
        action=action.id,
        title=action.title,
        returns_to_service=action.returns_to_service,
        targets=tuple(targets),
        commands={target.name: action.describe(target, note) for target in targets} if note else {},
        verdicts=_verdicts(report.findings, names) if report else (),
        unread=report.unread if report else (),
        left_out=left_out,
    )


async def _probe(ledger: Ledger, cluster: Cluster, nodes: list[str]) -> Report:
    """A probe that fails must not keep a mended node out of service."""
    reasons = await remembered(ledger, cluster.name, nodes)
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            return await with_memory(ledger, cluster, await cluster.fresh.why_node(fold(nodes), reasons))
    except Refusal as error:
        why = str(error)
    except TimeoutError:
        why = f"no answer within {PROBE_SECONDS} s"
    except Exception:
        log.exception("the probe before a request failed", cluster=cluster.name)
        why = "an error in drainbot; see its log"
    return Report(unread=(Unread("the probe of the nodes", why),))


def _verdicts(findings: Sequence[Finding], nodes: Sequence[str]) -> tuple[NodeVerdict, ...]:
    """Each node once, under the worst of its findings."""
    left, verdicts = set(nodes), []
    judged = [(finding.resume, finding) for finding in findings if finding.resume]
    for resume, finding in sorted(judged, key=lambda pair: rank(pair[0])):
        if here := tuple(node for node in finding.subjects if node in left):
            verdicts.append(
                NodeVerdict(here, resume, finding.summary, finding.cause, finding.evidence, finding.history)
            )
            left -= set(here)
    if left:
        verdicts.append(NodeVerdict(tuple(sorted(left)), Resume.UNKNOWN, NO_VERDICT))
    return tuple(sorted(verdicts, key=lambda verdict: rank(verdict.resume)))
