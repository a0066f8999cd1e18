"""What a job that breaks no rule is waiting for.

"Waiting" needs something to wait for: running jobs, jobs ahead, a reservation or nodes on their way back. If none is
found, the outlook is unknown.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from diagnostics import hostlist
from diagnostics.findings import Confidence, Outlook
from diagnostics.slurm.client import units
from diagnostics.slurm.client.inventory import NodeGroup, names_in, node_count, within, without
from diagnostics.slurm.client.jobs import Job
from diagnostics.slurm.client.queue import PlannedJob
from diagnostics.slurm.pending.model.obstacles import Obstacle, by_end
from diagnostics.slurm.pending.reasons import look_up
from diagnostics.slurm.pending.rules.forecast import Forecast
from diagnostics.slurm.pending.rules.nodes import quoted_states
from diagnostics.slurm.pending.rules.reservations import in_the_way
from diagnostics.slurm.pending.rules.timing import requeue_pause
from diagnostics.words import clip, count, listed, moment

_NEXT_PASS = timedelta(minutes=2)  # twice the default sched_interval
_STUCK_COMPLETING = timedelta(minutes=10)

StuckJob = Callable[[PlannedJob], Job | None]  # the planned job's record that cannot start, if it has one


@dataclass(frozen=True)
class Wait:
    job: Job
    forecast: Forecast
    stuck_job: StuckJob
    brief: bool  # among thousands of jobs, only those with a deadline are worth a search for their start

    def obstacle(self) -> Obstacle:
        found = self._found()
        by_hand = self.job.number in self.forecast.place.facts.priorities.set_by_hand
        if by_hand and found.cause == "job.priority" and found.in_queue:
            return replace(found, wording="by-hand", values={"priority": f"{self.job.priority:,}"})
        return found

    def _found(self) -> Obstacle:
        forecast = self.forecast
        if not forecast.in_service:
            return self._by_slurms_reason()
        if not forecast.has_room:
            return self._with_nodes_out(self._with_reboots(self._no_room()))
        if forecast.occupancy.is_unused(forecast.usable) and (busy := self._busy()):
            return busy  # the running jobs are unread or hidden
        found = self._in_transition(needed=True) or self._behind_stuck_job() or self._paused() or self._behind()
        return found or self._in_transition(needed=False) or self._just_eligible() or self._busy() or self._nothing()

    def _no_room(self) -> Obstacle:
        forecast, place = self.forecast, self.forecast.place
        wanted = [units.amount(place.charge.get(name, 1), name) for name in forecast.short_of]
        if forecast.short_of == ("node",):
            wanted = [
                count(place.nodes, "whole node")
                if place.whole_nodes
                else f"all the memory of {count(place.nodes, 'node')}"
            ]
        elif place.request.gres and not any(name.startswith("gres/") for name in forecast.short_of):
            wanted[-1] += f" beside the free {units.noun(f'gres/{place.request.gres[0].name}')}s"
        values = {"wanted": listed(wanted)}
        if self.brief and not self.job.deadline:
            return self._waiting("held", values)
        if not forecast.start:
            found = self._waiting("job.resources/no-estimate", values)
            return replace(found, held_by=forecast.held_by(None, forecast.in_service), resources=forecast.short_of)
        if forecast.reservation:
            found = in_the_way(place, forecast.reservation, forecast.in_service, forecast.free_at)
            held_by = forecast.held_by(forecast.free_at, forecast.in_service)
        else:
            found = self._waiting("held-until", values | {"time": moment(forecast.start)})
            held_by = forecast.held_by(forecast.start, forecast.unreserved(forecast.in_service, forecast.start))
        return replace(found, held_by=held_by, resources=forecast.short_of, until=forecast.start)

    def _with_reboots(self, found: Obstacle) -> Obstacle:
        usable = self.forecast.usable
        away = [group for group in usable if group.in_transition and "reboot" in group.state]
        names = frozenset(name for group in away for name in group.names)
        if not names or self.forecast.place.fits(without(usable, names)):
            return found
        return replace(found, note=f"{hostlist.brief(names)} must also reboot before it can start there.")

    def _with_nodes_out(self, found: Obstacle) -> Obstacle:
        """Nodes that are out become the cause once they are half of those that the job could use."""
        forecast = self.forecast
        out, total = node_count(forecast.out), node_count(forecast.out + forecast.in_service)
        _, ahead = forecast.place.facts.rank(self.job)
        leads = 2 * out >= total
        if not (leads or (ahead < out and not self.brief)) or not (helpful := forecast.room_if_returned):
            return found
        names = sorted(name for group in helpful for name in group.names)
        now, usable = forecast.place.facts.now, forecast.usable
        shapes = {(group.cpus, group.memory_mb, str(group.gres)): group for group in helpful}.values()
        any_one = all(forecast.fits(usable + within([group], frozenset([min(group.names)])), now) for group in shapes)
        which = "it" if len(names) == 1 else "any one of them" if any_one else "them"
        result = "make room, for the jobs ahead first" if self._has_jobs_ahead else "start the job now"
        effect = f"Returning {which} would {result}."
        verb = "is" if len(names) == 1 else "are"
        found = replace(found, diagnose=tuple(names), evidence=found.evidence + quoted_states(helpful))
        if not leads:
            return replace(found, note=f"{hostlist.brief(names)} would suit it, and {verb} out of service. {effect}")
        values = {"out": out, "total": total, "verb": "is" if out == 1 else "are", "effect": effect}
        values["nodes"] = hostlist.brief(name for group in forecast.out for name in group.names)
        return replace(found, cause="job.nodes-unavailable", wording="shortage", values=values, updates=())

    def _in_transition(self, needed: bool) -> Obstacle | None:
        """Nodes that reboot or clean up. If the job could do without them, the jobs ahead of it matter more."""
        forecast, facts = self.forecast, self.forecast.place.facts
        away = [group for group in forecast.usable if group.in_transition]
        rest = [group for group in forecast.usable if not group.in_transition]
        if not away or (forecast.place.fits(rest) if needed else forecast.fits(rest, facts.now)):
            return None
        names = sorted(name for group in away for name in group.names)
        completing = [job for job in (facts.load.running if facts.load else ()) if job.state == "COMPLETING"]
        ends = [job.end for job in completing if job.end and not names_in(job.node_list).isdisjoint(names)]
        stuck = bool(ends) and facts.now - min(ends) > _STUCK_COMPLETING
        values = {"nodes": hostlist.brief(names), "since": moment(min(ends, default=facts.now))}
        wording = "stuck-completing" if stuck else "completing" if ends else "rebooting"
        outlook = Outlook.BLOCKED if stuck and needed else Outlook.WAITING
        found = Obstacle("job.nodes-unavailable", wording, outlook, values, confidence=Confidence.LIKELY, in_queue=True)
        held_by = by_end(forecast.occupancy.jobs_on(away))
        return replace(found, evidence=quoted_states(away), diagnose=tuple(names), held_by=held_by)

    def _behind_stuck_job(self) -> Obstacle | None:
        """Backfill keeps planning a job that cannot start, and behind it those that need the same nodes."""
        stuck = {plan: job for plan in self._ahead if (job := self.stuck_job(plan))}
        kept = _nodes_of(stuck)
        kept |= _nodes_of(plan for plan in self._ahead if not kept.isdisjoint(names_in(plan.node_list)))
        if not stuck or self.forecast.fits(without(self.forecast.usable, kept), self.forecast.place.facts.now):
            return None
        blocker = next(iter(stuck.values()))
        found = Obstacle("job.priority", "behind-stuck", Outlook.BLOCKED, confidence=Confidence.LIKELY)
        return replace(found, values={"nodes": hostlist.brief(kept)}, blocker=blocker)

    def _paused(self) -> Obstacle | None:
        if until := requeue_pause(self.job, self.forecast.place.facts):
            return Obstacle("job.begin-time", "requeued", Outlook.WAITING, {"time": moment(until)}, until=until)
        return None

    def _behind(self) -> Obstacle | None:
        """The jobs ahead explain nothing unless they, in turn, have something to wait for."""
        forecast, facts = self.forecast, self.forecast.place.facts
        busy = any(not _is_idle(group) for group in forecast.place.all_nodes if not group.out)
        under_way = busy or (facts.reservations and any(plan.start and plan.start > facts.now for plan in self._claims))
        return self._waiting("job.priority/first-claim", {}) if self._has_jobs_ahead and under_way else None

    def _just_eligible(self) -> Obstacle | None:
        facts, eligible = self.forecast.place.facts, self.job.eligible
        if facts.load and self.job.reason in ("None", "BeginTime") and eligible and facts.now - eligible < _NEXT_PASS:
            return replace(self._waiting("job.resources/next-pass", {}), confidence=Confidence.LIKELY)
        return None

    def _busy(self) -> Obstacle | None:
        """It needs nodes that are in use, and Slurm counts more finely than totals can: by socket, say."""
        forecast = self.forecast
        if forecast.place.fits(list(filter(_is_idle, forecast.usable))):
            return None
        found = self._waiting("job.resources/busy", {})
        held_by = by_end(forecast.occupancy.jobs_on(forecast.usable))
        return replace(found, held_by=held_by, resources=("cpu",), confidence=Confidence.LIKELY)

    def _nothing(self) -> Obstacle:
        reason, idle = look_up(self.job.reason), [group for group in self.forecast.usable if _is_idle(group)]
        values = {
            "reason": clip(self.job.reason, 200),
            "explanation": f"{reason.explanation} " if reason and reason.cause != "job.priority" else "",
            "nodes": hostlist.brief(name for group in idle for name in group.names),
        }
        cause = reason.cause if reason else "job.unrecognised"
        found = Obstacle(cause, "job.unrecognised/unexplained", Outlook.UNKNOWN, values, in_queue=True)
        return replace(found, confidence=Confidence.POSSIBLE, behind=self._claims)

    def _by_slurms_reason(self) -> Obstacle:
        """With its nodes unread, there is only Slurm's reason to go by."""
        reason = look_up(self.job.reason)
        values = {"reason": clip(self.job.reason, 200), "explanation": reason.explanation if reason else ""}
        found = replace(self._waiting("job.unrecognised/reason-only", values), confidence=Confidence.POSSIBLE)
        return found if reason and reason.outlook is Outlook.WAITING else replace(found, outlook=Outlook.UNKNOWN)

    def _waiting(self, wording: str, values: dict[str, Any]) -> Obstacle:
        facts = self.forecast.place.facts
        cause = "job.priority" if self._has_jobs_ahead else "job.resources"
        confidence = (
            Confidence.LIKELY if facts.unread or self.forecast.place.request.time_exempt else Confidence.CONFIRMED
        )
        return Obstacle(
            cause, wording, Outlook.WAITING, values, confidence=confidence, behind=self._claims, in_queue=True
        )

    @property
    def _has_jobs_ahead(self) -> bool:
        facts = self.forecast.place.facts
        if self.job.request.partition in facts.ready:
            return bool(facts.rank(self.job)[1] or self._claims)
        return self.job.reason == "Priority" if self.brief or not facts.load else bool(self._claims)

    @cached_property
    def _claims(self) -> tuple[PlannedJob, ...]:
        """The jobs ahead that are planned on its nodes, or head a queue for them."""
        if self.brief and not self.forecast.has_room:
            return ()
        usable, partition = self.forecast.usable, self.forecast.place.request.partition
        return tuple(
            plan
            for plan in self._ahead
            if any(not group.names.isdisjoint(names_in(plan.node_list)) for group in usable)
            or (not plan.node_list and partition in plan.partition.split(",") and not self.job.request.reservation)
        )

    @cached_property
    def _ahead(self) -> list[PlannedJob]:
        """In Slurm's order: by the partition's tier, then priority, then age."""
        facts, job = self.forecast.place.facts, self.job

        def order(partitions: str, priority: int, number: int) -> tuple[int, int, int]:
            known = (facts.partitions or {}).get
            tier = max((found.tier for name in partitions.split(",") if (found := known(name))), default=0)
            return -tier, -priority, number

        own = order(self.forecast.place.request.partition, job.priority, job.number)
        plans = (
            {order(plan.partition, plan.priority, plan.number): plan for plan in facts.load.planned}
            if facts.load
            else {}
        )
        return [plans[key] for key in sorted(plans) if key < own and plans[key].family != job.family]


def _is_idle(group: NodeGroup) -> bool:
    return not group.state.startswith(("allocated", "mixed"))


def _nodes_of(plans: Iterable[PlannedJob]) -> frozenset[str]:
    return frozenset(name for plan in plans for name in names_in(plan.node_list))
