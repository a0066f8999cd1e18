"""What a cluster's status gains from the ledger: the open incidents, and the requests that wait for approval."""

from dataclasses import replace

from bot.approvals.requests import Request, open_requests
from bot.incidents.records import open_incidents
from bot.ledger.store import Ledger
from diagnostics.status import OpenItem, Status
from diagnostics.viewer import Private, Viewer


async def with_open_work(ledger: Ledger, cluster: str, status: Status, viewer: Viewer) -> Status:
    if not viewer.sees(Private.NODES):
        return status
    incidents = [each for each in await open_incidents(ledger) if each.cluster == cluster]
    requests = [each for each in await undecided(ledger) if each.proposal.cluster == cluster]
    return replace(
        status,
        incidents=tuple(OpenItem(str(each.number), each.title) for each in incidents),
        requests=tuple(OpenItem(each.id, _wanted(each, viewer)) for each in requests),
    )


async def undecided(ledger: Ledger) -> list[Request]:
    return [request for request in await open_requests(ledger) if not request.decision]


def _wanted(request: Request, viewer: Viewer) -> str:
    """A request's targets may be jobs."""
    what = str(request.proposal) if viewer.sees(Private.JOBS) else request.proposal.title.lower()
    return f"{request.made.by_name or 'Somebody'} asks to {what}"
