"""Why an app is Waiting, Delayed or Deploying."""

import asyncio
import re
from dataclasses import replace
from datetime import timedelta
from http import HTTPStatus

from diagnostics import hostlist
from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.findings import Confidence, Evidence, Finding, Outlook, Report, Unread, rank
from diagnostics.mesos.api import read, unread_of
from diagnostics.mesos.case import Case
from diagnostics.mesos.marathon_api import (
    APP,
    APP_ID,
    DEPLOYMENTS,
    INFO,
    QUEUE,
    App,
    CurrentAction,
    Failure,
    Flags,
    Queued,
)
from diagnostics.mesos.placement import explain_placement
from diagnostics.mesos.roster import Roster, read_roster
from diagnostics.signatures.scan import scan
from diagnostics.transport.commands import Transport
from diagnostics.words import age, clip, count, listed, moment

MOST_APPS = 25
LONGEST_DELAY = timedelta(hours=1)  # Marathon's default: a failure before that has no bearing on a delay now
JUST_NOW = timedelta(minutes=5)


async def why_pending(transport: Transport, subject: str) -> Report:
    """For an app or pod, for those in a group, or for all."""
    wanted = _app_id(subject)
    queue, deployments, info = await asyncio.gather(
        read(transport, QUEUE), read(transport, DEPLOYMENTS), read(transport, INFO)
    )
    listing, now = queue.required()
    queued = {item.spec.id: item for item in listing.queue if item.spec and item.count}
    deploying = {name: one for one in (deployments.body.root if deployments.body else ()) for name in one.affected}
    waiting = sorted(name for name in queued | deploying if f"{name}/".startswith(f"{wanted}/"))
    names = waiting[:MOST_APPS] or ([wanted] if wanted else [])

    pods = {name for name, item in queued.items() if item.pod}
    pods |= {name for one in deploying.values() for name in one.affected_pods}
    apps = [name for name in names if name not in pods and re.fullmatch(APP_ID, name)]
    readings = dict(zip(apps, await asyncio.gather(*(read(transport, APP, app_id=app) for app in apps)), strict=True))
    if wanted and not waiting:
        if readings[wanted].status == HTTPStatus.NOT_FOUND:
            raise BadInput(f"Marathon shows no app {wanted}, and nothing waits under that name; check the id.")
        readings[wanted].required()
    roster, unread = await _try_roster(transport) if queued.keys() & names else (None, ())

    findings = []
    for name in names:
        detailed, item = readings[name].body if name in readings else None, queued.get(name)
        case = Case(
            app=detailed.app if detailed else (item and item.spec) or App(id=name),
            queued=item,
            deployment=deploying.get(name),
            flags=info.body.marathon_config if info.body else Flags(),
            roster=roster,
            address=queue.address,
            now=now,
        )
        findings.append(explain(case))
    findings.sort(key=lambda found: rank(found[0].outlook or Outlook.UNKNOWN) if found else 0)
    return Report(
        findings=tuple(finding for found in findings for finding in found),
        unread=unread_of([deployments, info, *readings.values()]) + unread,
        headline=_headline(wanted, waiting, any(findings), deployments.body is not None),
        read_at=now,
    )


def explain(case: Case) -> list[Finding]:
    """The finding that matters, and then what the last failure's message points to."""
    failure = _recent_failure(case)
    finding = _in_queue(case, case.queued, failure) if case.queued else _placed(case, failure)
    if finding is None:
        return []
    findings = [replace(finding, evidence=finding.evidence + _progress(case))]
    if failure and finding.cause == "marathon.backoff":
        findings += [
            replace(found, subjects=finding.subjects, outlook=finding.outlook)
            for found in scan(failure.message, APP.label)
        ]
    if case.queued and case.queued.last_unused_offers and not case.queued.delay.overdue:
        findings.append(explain_placement(case, case.queued))  # what it meets once the delay is over
    return findings


def _in_queue(case: Case, queued: Queued, failure: Failure | None) -> Finding:
    if not queued.delay.overdue:
        delay = age(timedelta(seconds=queued.delay.time_left_seconds))
        if failure:
            return _failing(case, failure, "failing", delay)
        return case.finding("marathon.backoff", "no-failure", {"delay": delay}, outlook=Outlook.WAITING)
    finding = explain_placement(case, queued)
    if finding.outlook in (Outlook.UNKNOWN, Outlook.WAITING) or finding.cause == "marathon.no-offers":
        # Between two failures, an app is briefly in the queue with nothing against it.
        return _checks(case) or _relaunching(case, failure) or finding
    return finding


def _placed(case: Case, failure: Failure | None) -> Finding | None:
    app, deployment, action = case.app, case.deployment, case.action
    if action and action.action.startswith("Stop"):
        return case.under_way("stopping")
    if finding := _checks(case):
        return finding
    missing = app.instances - app.tasks_running if app.tasks_running is not None else 0
    if not deployment and missing <= 0:
        return None
    if finding := _relaunching(case, failure):
        return finding
    if app.tasks_staged:
        hosts = hostlist.fold(task.host for task in app.tasks if not task.started_at) or "its agent"
        return case.under_way("staging", {"hosts": hosts})
    if deployment and not action and deployment.current_actions:
        others = listed([other.app for other in deployment.current_actions], 3)
        return case.under_way("behind", {"others": others})
    state = "It is in a deployment" if deployment else f"It lacks {count(missing, 'instance')}"
    return case.unexplained(f"{state}, but it is not in the launch queue, and no check is seen to fail.")


def _checks(case: Case) -> Finding | None:
    return _health(case) or (_readiness(case, case.action) if case.action else None)


def _health(case: Case) -> Finding | None:
    app = case.app
    checks = listed([f"{check.protocol} {check.path}".strip() for check in app.health_checks]) or "Marathon or Mesos"
    failing = [task for task in app.tasks if any(result and not result.alive for result in task.health_check_results)]
    counts = Evidence(APP.label, f"{app.tasks_healthy} healthy, {app.tasks_unhealthy} unhealthy")
    if unhealthy := app.tasks_unhealthy or len(failing):
        hosts = [Evidence(APP.label, f"failing on {hostlist.fold(task.host for task in failing)}")] if failing else []
        values = {"instances": count(unhealthy, "instance"), "checks": checks}
        return case.finding("marathon.health-checks", "unhealthy", values, evidence=(counts, *hosts))
    unproven = (app.tasks_running or 0) - app.tasks_healthy
    if not (case.deployment and app.health_checks and unproven > 0):
        return None
    grace = timedelta(seconds=max(check.grace_period_seconds for check in app.health_checks))
    overdue = case.deployment.version and case.now - case.deployment.version > grace
    values = {"instances": count(unproven, "instance has", "instances have"), "checks": checks}
    outlook = Outlook.BLOCKED if overdue else Outlook.WAITING
    return case.finding("marathon.health-checks", "unproven", values, evidence=(counts,), outlook=outlook)


def _readiness(case: Case, action: CurrentAction) -> Finding | None:
    unready = [result for result in action.readiness_check_results if not result.ready]
    if not unready:
        return None
    evidence = tuple(
        Evidence(DEPLOYMENTS.label, f"{result.task_id}: not ready, status {result.last_response.status or 'unknown'}")
        for result in unready[:5]
    )
    return case.finding("marathon.health-checks", "unready", {"check": unready[0].name}, evidence=evidence)


def _recent_failure(case: Case) -> Failure | None:
    """Marathon keeps the last failure for ever, even that of a version long replaced."""
    failure = case.app.last_task_failure
    if not failure or not case.app.is_current(failure.version):
        return None
    backing_off = case.queued and not case.queued.delay.overdue
    return failure if backing_off or (failure.timestamp and case.now - failure.timestamp < LONGEST_DELAY) else None


def _relaunching(case: Case, failure: Failure | None) -> Finding | None:
    if not (failure and failure.timestamp and case.now - failure.timestamp < JUST_NOW):
        return None
    return replace(_failing(case, failure, "relaunching"), confidence=Confidence.LIKELY, outlook=Outlook.UNKNOWN)


def _failing(case: Case, failure: Failure, wording: str, delay: str = "") -> Finding:
    since = case.now - failure.timestamp if failure.timestamp else None
    values = {
        "message": clip(failure.message, 100) or failure.state,
        "state": failure.state,
        "host": failure.host,
        "ago": "some time" if since is None else age(since),
        "delay": delay,
    }
    return case.finding(
        "marathon.backoff",
        wording,
        values,
        evidence=(Evidence(APP.label, f"lastTaskFailure: {failure.state} on {failure.host}: {failure.message}"),),
        confidence=Confidence.CONFIRMED if since is not None and since < LONGEST_DELAY else Confidence.LIKELY,
    )


def _progress(case: Case) -> tuple[Evidence, ...]:
    evidence = []
    if queued := case.queued:
        since = f", since {moment(queued.since)}" if queued.since else ""
        delay = "" if queued.delay.overdue else f", delayed for {queued.delay.time_left_seconds} s"
        evidence.append(Evidence(QUEUE.label, f"{count(queued.count, 'instance')} to launch{since}{delay}"))
    if deployment := case.deployment:
        began = f", begun {moment(deployment.version)}" if deployment.version else ""
        doing = f": {case.action.action}" if case.action else ""
        evidence.append(Evidence(DEPLOYMENTS.label, f"deployment {deployment.id}{began}{doing}"))
    return tuple(evidence)


def _app_id(subject: str) -> str:
    """With one slash in front and none behind; "" for everything."""
    name = subject.strip().strip("/")
    if name and (len(name) > 500 or not re.fullmatch(APP_ID, f"/{name}")):
        raise BadInput(f'"{clip(subject, 60)}" is not an app id; write it like /shop/web.')
    return f"/{name}" if name else ""


async def _try_roster(transport: Transport) -> tuple[Roster | None, tuple[Unread, ...]]:
    try:
        roster = await read_roster(transport)
    except CannotAnswer as error:
        return None, (Unread("Mesos's agent list", str(error)),)
    return roster, roster.unread


def _headline(wanted: str, waiting: list[str], found: bool, deployments_read: bool) -> str:
    if len(waiting) > 1:
        shown = f"; the first {MOST_APPS} are explained" if len(waiting) > MOST_APPS else ""
        return f"{count(len(waiting), 'app')} are waiting or deploying{shown}"
    if found:
        return ""
    where = "waiting or deploying" if deployments_read else "in the launch queue"
    return f"{wanted} is not {where}." if wanted else f"No app that drainbot may view is {where}."
