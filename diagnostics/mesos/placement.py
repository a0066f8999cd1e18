"""Why no agent takes an app that is in the launch queue."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from diagnostics import hostlist
from diagnostics.findings import Confidence, Evidence, Finding, Outlook, Step
from diagnostics.mesos.case import Case
from diagnostics.mesos.fit import SHORT_OF, Fit, Obstacle, fit_agents, fit_offer, fits_when_empty, obstacle_of
from diagnostics.mesos.marathon_api import QUEUE, Queued
from diagnostics.mesos.remedies import NOUNS, amount, amounts, number, restart_advice, shrink
from diagnostics.mesos.roster import Roster, State
from diagnostics.words import clip, count, listed

RESOURCES, CONSTRAINTS = "marathon.insufficient-resources", "marathon.constraints"
MOST_QUOTED = 5

_RULED_OUT_BY = {
    Obstacle.UNSTATED: "no stated reason",
    Obstacle.ROLE: "roles",
    Obstacle.CONSTRAINT: "constraints",
    Obstacle.RESERVATION: "a reservation elsewhere",
    Obstacle.MAINTENANCE: "maintenance",
    Obstacle.SCARCE: "having GPUs",
    Obstacle.RESOURCES: "lack of room",
    Obstacle.PORTS: "ports",
    Obstacle.NONE: "nothing",
}


def explain_placement(case: Case, queued: Queued) -> Finding:
    """From the best evidence that there is: the offers, the count of Marathon's reasons, or the master's agent list."""
    summary = queued.processed_offers_summary
    if queued.last_unused_offers:
        return _from_fits(case, [fit_offer(case.app, offer) for offer in queued.last_unused_offers], QUEUE.label)
    if summary and summary.processed_offers_count and not summary.unused_offers_count:
        return case.under_way("launching")
    if case.app.gpus and case.flags.features is not None and "gpu_resources" not in case.flags.features:
        return case.finding("marathon.no-offers", "gpu-feature", confidence=Confidence.LIKELY)

    rows = summary.reject_summary_last_offers if summary else ()
    declined = {row.reason: row.declined for row in rows if row.declined}
    worked_out = _from_roster(case, case.roster) if case.roster else None
    if declined:
        return _from_counts(case, declined, worked_out)
    if worked_out:
        return worked_out
    if summary and not summary.processed_offers_count:
        evidence = (Evidence(QUEUE.label, "processedOffersCount: 0"),)
        return case.finding("marathon.no-offers", "none", evidence=evidence)
    mesos = "an agent seems to have room" if case.roster else "Mesos's agent list could not be read"
    return case.unexplained(f"Marathon gives no reason for declining offers, and {mesos}.")


def _from_roster(case: Case, roster: Roster) -> Finding | None:
    """None if an agent seems to fit."""
    serving = [one.agent for one in roster.members if one.agent and one.state in (None, State.SCHEDULED)]
    if not serving:
        evidence = (Evidence(roster.source, "no active agent"),)
        return case.finding("marathon.no-offers", "no-agents", evidence=evidence)
    fits = fit_agents(case.app, case.roles, serving, [one.agent for one in roster.members if one.agent])
    if any(fit.obstacle is Obstacle.NONE for fit in fits):
        return None
    return replace(_from_fits(case, fits, roster.source), confidence=Confidence.LIKELY)


def _from_counts(case: Case, declined: Mapping[str, int], worked_out: Finding | None) -> Finding:
    obstacle = max(obstacle_of([reason]) for reason in declined)
    if obstacle is Obstacle.RESOURCES:
        short = [NOUNS[SHORT_OF[reason]] for reason in declined if reason in SHORT_OF]
        values = {"resources": listed(short, conjunction="or"), "needs": amounts(case.app.needs)}
        finding = _with_restart(case, case.finding(RESOURCES, "unmeasured", values))
    else:
        finding = _ruled_out(case, obstacle, [])
    if worked_out and worked_out.cause == finding.cause == RESOURCES:
        finding = worked_out  # which has the numbers
    counts = ", ".join(f"{reason}: {offers}" for reason, offers in declined.items())
    return replace(finding, evidence=(Evidence(QUEUE.label, f"last offers declined for {counts}"), *finding.evidence))


def _from_fits(case: Case, fits: list[Fit], source: str) -> Finding:
    needs = case.app.needs
    fits = sorted(fits, key=lambda fit: (-fit.obstacle, not fit.short, sum(fit.short[n] / needs[n] for n in fit.short)))
    obstacle = fits[0].obstacle
    nearest = [fit for fit in fits if fit.obstacle is obstacle]
    if obstacle is Obstacle.RESOURCES:
        finding = _shortage(case, nearest, "the best offer" if source == QUEUE.label else "the closest agent")
    else:
        finding = _ruled_out(case, obstacle, nearest)
    others = Counter(fit.obstacle for fit in fits if fit.obstacle is not obstacle)
    ruled_out = listed([f"{count(agents, 'agent')} by {_RULED_OUT_BY[why]}" for why, agents in others.items()])
    idle = _out_with_room(case)
    bring_back = [Step(f"Bring back {name}, which has room but is {state.word}.") for name, state in idle.items()]
    return replace(
        finding,
        detail=f"{finding.detail} Also ruled out: {ruled_out}.".strip() if others else finding.detail,
        evidence=(Evidence(source, "\n".join(map(_line, fits[:MOST_QUOTED]))),),
        next_steps=(*bring_back, *finding.next_steps),
        steps_are_alternatives=True,
        diagnose=tuple(idle),
    )


def _shortage(case: Case, fits: list[Fit], closest: str) -> Finding:
    app, best = case.app, fits[0]
    if not best.short:  # Marathon counts a role or a kind of disk out, which the offer does not show
        names = dict.fromkeys(NOUNS[SHORT_OF[reason]] for reason in best.reasons if reason in SHORT_OF)
        values = {"resources": f"usable {listed(list(names))}", "needs": amounts(app.needs)}
        return _with_restart(case, case.finding(RESOURCES, "unmeasured", values))

    needed = amounts({name: app.needs[name] for name in best.short})
    has = listed([number(best.free[name]) for name in best.short])
    gaps = listed([number(gap) for gap in best.short.values()])
    values = {
        "shortage": f"{needed}; {closest} has {has}: {gaps} short",
        "host": best.host,
        "missing": amounts(best.short),
    }
    too_large = _too_large(case)
    finding = case.finding(RESOURCES, "too-large" if too_large else "short", values)
    totals = {name: sum(fit.free[name] for fit in fits) for name in best.short}
    if len(fits) > 1 and all(total >= app.needs[name] for name, total in totals.items()):
        spread = f"{len(fits):,} agents have {amounts(totals)} free between them, which does not help:"
    else:
        spread = "Free room across the cluster does not help:"
    finding = replace(finding, detail=f"{finding.detail} {spread} one instance must fit on one agent.")
    finding = replace(finding, next_steps=(*finding.next_steps, *shrink(case, best)))
    return replace(finding, outlook=Outlook.NEVER) if too_large else _with_restart(case, finding)


def _too_large(case: Case) -> bool:
    """Only if every agent is known, and none could take it."""
    agents = [member.agent for member in case.roster.members] if case.roster else []
    return bool(agents) and all(
        agent and agent.resources.mem and not fits_when_empty(case.app, agent) for agent in agents
    )


def _ruled_out(case: Case, obstacle: Obstacle, fits: list[Fit]) -> Finding:
    app = case.app
    match obstacle:
        case Obstacle.PORTS:
            ports = listed([str(port) for port in app.fixed_ports])
            return _with_restart(case, case.finding(RESOURCES, "fixed-ports" if ports else "ports", {"ports": ports}))
        case Obstacle.MAINTENANCE:
            return case.finding("marathon.maintenance", "declined", {"hosts": _hosts(fits) or "not named"})
        case Obstacle.CONSTRAINT if app.constraints:
            rules = listed([clip(":".join(filter(None, rule)), 60) for rule in app.constraints])
            return case.finding(CONSTRAINTS, "constraint", {"constraints": rules})
        case Obstacle.CONSTRAINT if not fits:  # it has no constraint, and the summary counts maintenance as one
            values = {"hosts": "Marathon does not say which"}
            return case.finding("marathon.maintenance", "declined", values, confidence=Confidence.LIKELY)
        case Obstacle.CONSTRAINT:
            return case.finding(CONSTRAINTS, "constraint", {"constraints": "Marathon does not say which"})
        case Obstacle.ROLE:
            offered = listed(sorted({role for fit in fits for role in fit.roles})) or "not known"
            return case.finding(CONSTRAINTS, "role", {"accepted": listed(case.roles), "offered": offered})
        case Obstacle.RESERVATION:
            return case.finding(CONSTRAINTS, "reservation")
        case Obstacle.SCARCE:
            return case.finding(CONSTRAINTS, "scarce")
    return case.unexplained("Marathon declines offers without a known reason, as for a remote region or a plugin.")


def _with_restart(case: Case, finding: Finding) -> Finding:
    detail, steps = restart_advice(case)
    return replace(
        finding,
        detail=f"{finding.detail} {detail}".strip(),
        next_steps=(*finding.next_steps, *steps),
        steps_are_alternatives=True,
    )


def _out_with_room(case: Case) -> dict[str, State]:
    """A few agents that would take the app, were they in service."""
    members = case.roster.members if case.roster else ()
    out = [(one.agent, one.state) for one in members if one.agent and one.state]
    fits = fit_agents(case.app, case.roles, [agent for agent, _ in out], [one.agent for one in members if one.agent])
    roomy = [(fit.host, state) for fit, (_, state) in zip(fits, out, strict=True) if fit.obstacle is Obstacle.NONE]
    return dict([(host, state) for host, state in roomy if state is not State.LEAVING][:2])


def _hosts(fits: list[Fit]) -> str:
    return hostlist.brief(fit.host for fit in fits)


def _line(fit: Fit) -> str:
    free = ", ".join(amount(name, size) for name, size in fit.free.items())
    why = ", ".join(fit.reasons) or f"ruled out by {_RULED_OUT_BY[fit.obstacle]}"
    return f"{fit.host}: {why}; free: {free}"
