"""Stands between a cluster and every reader: drainbot shows a person no more than the cluster would.

`admit` says for whom an answer is to be worded, or refuses. `screen` takes out what its wording does not govern.
"""

from dataclasses import replace

from async_lru import alru_cache

from bot.clusters import Cluster
from bot.people.directory import CHANNEL, Asker
from diagnostics.causes import catalogue
from diagnostics.findings import Evidence, Finding, Report
from diagnostics.hostlist import brief
from diagnostics.viewer import Hidden, Private, Shows, Viewer
from diagnostics.words import listed

RULES_SECONDS = 10  # how long a change to PrivateData, or to somebody's rights, can go unnoticed

_IN_EVIDENCE = frozenset({Private.JOBS, Private.PAST_JOBS, Private.RESERVATIONS, Private.EVENTS})
_FOR_OPERATORS = "So only operators get this answer; ask whoever is on call"
_WITHHELD = Evidence("Shown only to operators", "The evidence may hold data that is private on this cluster.")


async def admit(cluster: Cluster, asker: Asker, shows: Shows) -> Viewer:
    """Raises Hidden. Two askers get equal viewers if they may get the same answer, which they can then share."""
    viewer = await _viewer(cluster, asker)
    if shows is Shows.ANYTHING and viewer.hidden:
        raise _refusal(cluster, viewer, asker, _FOR_OPERATORS)
    if shows is Shows.NODES and not viewer.sees(Private.NODES):
        raise _refusal(cluster, viewer, asker, _FOR_OPERATORS)
    if shows in (Shows.ANYTHING, Shows.NODES):
        return Viewer(hidden=viewer.hidden)
    about = Private.PAST_JOBS if shows is Shows.JOB_LOGS else Private.JOBS
    if not viewer.sees(about) and not asker.account and shows is not Shows.OVERVIEW:
        raise _refusal(cluster, viewer, asker, asker.unknown)
    if shows is Shows.JOB_LOGS and asker.operator:
        return replace(viewer, all_logs=True)
    if shows is Shows.JOB_LOGS and asker.account:
        return replace(viewer, user=asker.account, own_logs=True)
    return viewer if viewer.hidden else Viewer(hidden=frozenset())


@alru_cache(ttl=RULES_SECONDS)
async def channel_viewer(cluster: Cluster) -> Viewer:
    """For whatever is posted where everybody can read it."""
    return await cluster.site.anybody(cluster.reads)


async def same_for_channel(cluster: Cluster, viewer: Viewer, shows: Shows) -> bool:
    """Whether an answer that was made for this viewer may be posted."""
    try:
        return viewer == await admit(cluster, CHANNEL, shows)
    except Hidden:
        return False


def screen(report: Report, viewer: Viewer, shows: Shows) -> Report:
    """It goes by fields, never by words, so it also serves for a report that was shared or stored."""
    if shows is Shows.NODES and viewer.hidden & _IN_EVIDENCE:
        return replace(report, findings=tuple(map(_without_names, report.findings)))
    if viewer.hidden & {Private.NODES, Private.PARTITIONS}:  # with which every waiting job is explained
        findings = (replace(_in_general(one), diagnose=()) if one.outlook else one for one in report.findings)
        return replace(report, findings=tuple(findings))
    return report


def _without_names(finding: Finding) -> Finding:
    if finding.private:
        return _in_general(finding)
    evidence = (_WITHHELD,) if finding.evidence else ()
    return replace(finding, detail=finding.public_detail or finding.detail, evidence=evidence)


def _in_general(finding: Finding) -> Finding:
    """The same verdict in the catalogue's words, which name nothing."""
    known = catalogue().get(finding.cause) or catalogue()["unknown"]
    about = f"Job {listed(finding.subjects)} ({finding.outlook})" if finding.outlook else brief(finding.subjects)
    summary = f"{about}: {known.title}." if finding.subjects else f"{known.title}."
    return replace(finding, summary=summary, detail=known.meaning, next_steps=(), evidence=(_WITHHELD,))


async def _viewer(cluster: Cluster, asker: Asker) -> Viewer:
    if asker.operator:
        return Viewer(hidden=frozenset())
    anybody = await channel_viewer(cluster)
    return await _user_viewer(cluster, anybody, asker.account) if anybody.hidden and asker.account else anybody


@alru_cache(ttl=RULES_SECONDS)
async def _user_viewer(cluster: Cluster, anybody: Viewer, user: str) -> Viewer:
    return await cluster.site.viewer(cluster.transport, anybody, user)


def _refusal(cluster: Cluster, viewer: Viewer, asker: Asker, advice: str) -> Hidden:
    if viewer.unread:
        why = f"I cannot read what {cluster.name} keeps private ({viewer.unread}), and so assume the most."
    else:
        why = f"{cluster.name} keeps {listed([kind for kind in Private if kind in viewer.hidden], 9)} private."
    return Hidden(f"{why} {'So I do not post this in a channel' if asker == CHANNEL else advice}.")
