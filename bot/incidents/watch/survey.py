"""The watcher's reads of a cluster. None of them raises, because silence would pass for health."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

import structlog

from bot.clusters import Cluster
from bot.incidents.records import UNLISTED, Absence
from diagnostics.errors import Refusal
from diagnostics.findings import Finding
from diagnostics.system import NodeOut, Survey

READ_SECONDS = 60
OUTCOME_SECONDS = 120

log = structlog.get_logger()


async def read_survey(cluster: Cluster, known: Mapping[str, Absence]) -> Survey | str:
    """Or why there is none."""
    try:
        async with asyncio.timeout(READ_SECONDS):
            survey = await cluster.fresh.survey()
            if gone := known.keys() - {node.name for node in survey.out}:
                gone -= await cluster.fresh.listed(gone)
            return replace(survey, out=(*survey.out, *(_as_unlisted(name, known[name]) for name in sorted(gone))))
    except TimeoutError:
        return f"It did not answer within {READ_SECONDS} s."
    except Refusal as refusal:
        return str(refusal)
    except Exception:
        log.exception("survey failed", cluster=cluster.name)
        return "Reading it failed inside drainbot; the log has the details for a bug report."


async def read_black_holes(cluster: Cluster) -> dict[str, Finding] | None:
    """By node. None if accounting could not be read, which clears no node."""
    try:
        async with asyncio.timeout(OUTCOME_SECONDS):
            report = await cluster.fresh.black_holes()
    except (Refusal, TimeoutError) as error:
        log.warning("cannot read job outcomes", cluster=cluster.name, why=str(error) or "it took too long")
        return None
    except Exception:
        log.exception("cannot read job outcomes", cluster=cluster.name)
        return None
    found = {node: finding for finding in report.findings for node in finding.subjects}
    return None if report.unread and not found else found


def _as_unlisted(name: str, last: Absence) -> NodeOut:
    """A node that has left the scheduler's list is not back, and nobody has erased its reason."""
    node = NodeOut(name=name, state=UNLISTED, cause=last.cause, severity=last.severity, cpus=last.cpus, gpus=last.gpus)
    return node if last.back_at else replace(node, reason=last.reason, reason_by=last.reason_by, since=last.since)
