"""What a test does next, from what it has sent and what Slurm shows. It is pure, so a restart picks up anywhere.

    fence, submit, resume, and then either    return            (the job passed)
                                    or        drain, unfence    (anything else)

The job is submitted before the resume, so that one which Slurm refuses leaves the node as it was.
"""

import shlex
from dataclasses import dataclass
from datetime import datetime, timedelta

from diagnostics.actions import FIRST_STEP, NextStep, Progress, Result, SentStep, Verified
from diagnostics.slurm.actions.nodes import described
from diagnostics.slurm.actions.testing import commands
from diagnostics.slurm.client.fence import FENCE_PREFIX, FencedJob
from diagnostics.slurm.client.nodes import Node
from diagnostics.slurm.client.reservations import Reservation
from diagnostics.words import clip, duration

IN_FLIGHT = timedelta(seconds=45)  # a command without a reply may still arrive for this long
STATE_SAVED = timedelta(seconds=6)  # slurmctld saves within 5 s; a crash must not keep the resume and lose the fence
TO_RESUME = timedelta(minutes=15)
TO_RESPOND = timedelta(minutes=2)
TO_START = timedelta(minutes=10)  # and for the prolog and epilog
HEALTH_CHECK_RUNS = timedelta(seconds=15)
MOST_TRIES = 3  # of a step that is safe to repeat, each with an entry of its own
RESULT_MARK = " | drainbot test: "  # between the old reason and the result; the cause node.test-failed matches it


@dataclass(frozen=True, slots=True, kw_only=True)
class JobSettings:
    script: str = ""
    minutes: int = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeTest:
    """One node's test, as it stands at `now`."""

    progress: Progress
    settings: JobSettings
    now: datetime
    node: Node
    fence: Reservation | None
    job: FencedJob | None
    other_maintenance: str = ""  # the name of a reservation whose jobs would ignore the fence
    health_check_interval: timedelta | None = None

    def next(self) -> NextStep | Verified:
        last = self.progress.steps[-1]
        if last.status is None and last.age < IN_FLIGHT and not self._took_effect(last):
            return Verified(Result.PENDING, "waiting to see whether its last command ran")
        if last.name == FIRST_STEP and (last.status or not self.fence) and not self.progress.steps_lost:
            if self.fence:  # scontrol can time out on a request that slurmctld goes on to serve
                return self._stuck("it was not tested, as the command to fence it failed")
            return Verified(Result.FAILED, f"it could not be fenced, so nothing was changed ({_said(last)})")
        if not self.fence and (ending := self._ending(last)):
            return ending
        if failure := last.failure or self.progress.stop or self._failure():
            return self._put_back(failure)
        return self._go_on()

    def _sent(self, name: str) -> SentStep | None:
        return next((step for step in self.progress.steps if step.name == name), None)

    def _took_effect(self, step: SentStep) -> bool:
        effects = {
            FIRST_STEP: self.fence is not None,
            "submit": self.job is not None,
            "resume": not self.node.taken_out or bool(self.job and self.job.state != "PENDING"),
            "drain": self._is_drained_with(step.failure),
        }
        return effects.get(step.name, self.fence is None)

    def _is_drained_with(self, failure: str) -> bool:
        return "DRAIN" in self.node.flags and _result(failure)[:60] in self.node.reason

    def _ending(self, last: SentStep) -> Verified | None:
        """Once the fence is gone."""
        node = self.node
        if self._sent("return") and not last.failure:
            if node.out:
                return Verified(Result.FAILED, f"its test job passed, but it is now {described(node)}")
            return Verified(Result.DONE, f"its test job passed, and it is back in service ({node.state})")
        if last.failure and node.taken_out:
            lines = self.job.last_lines if self.job and self.job.state != "COMPLETED" else ""
            reason = node.reason if self._is_drained_with(last.failure) else ""
            return Verified(Result.FAILED, f"{last.failure}. It stays out ({node.state}).", lines, reason)
        if self.progress.steps_lost:
            return Verified(Result.FAILED, f"{self.progress.stop}; it is {described(node)}, and not fenced")
        return None

    def _failure(self) -> str:
        node, before, resume = self.node, self.progress.before, self._sent("resume")
        if not self.fence:
            return "its fence was removed before the test ended"
        if self.other_maintenance:
            return f"it is also in the maintenance reservation {self.other_maintenance}"
        if (submit := self._sent("submit")) and not self.job:
            return f"Slurm {'refused' if submit.status else 'has no record of'} the test job ({_said(submit)})"
        if not resume:
            if node.taken_out and node.reason != before.reason:
                return f'its reason changed to "{node.reason}" before it was resumed'
            return "the bot was away too long to go on" if self.progress.steps[0].age > TO_RESUME else ""
        if node.taken_out:
            if resume.status != 0 and node.reason == before.reason:
                return f"it could not be resumed ({_said(resume)})"
            return f'it was taken out again: "{node.reason}"'
        if node.booted and node.booted > self.fence.start:  # Slurm does not remark on it in maintenance
            return "it rebooted during the test"
        if node.silent and resume.age > TO_RESPOND:
            return "it does not respond"
        return self._job_failure(self.job, resume.age) if self.job else ""

    def _job_failure(self, job: FencedJob, age: timedelta) -> str:
        if job.finished and job.state != "COMPLETED":
            said = job.last_lines.splitlines()
            return f"job {job.id} failed: {said[-1]}" if said else f"job {job.id} ended {job.state}"
        if job.state == "PENDING" and age > TO_START:
            return f"job {job.id} did not start in {duration(TO_START)} ({job.reason})"
        if self._busy(job) and age > 2 * TO_START + timedelta(minutes=self.settings.minutes):
            return f"job {job.id} is still {job.state}, long after its time limit"
        return ""

    def _busy(self, job: FencedJob) -> bool:
        """A node is COMPLETING until its epilog has ended."""
        return not job.finished or "COMPLETING" in self.node.flags

    def _go_on(self) -> NextStep | Verified:
        node, job = self.node.name, self.job
        if not job:
            call = commands.SUBMIT(
                node=node,
                job_name=job_name(self.progress),
                partitions=",".join(self.node.partitions),
                gpus=str(self.node.gpus),
                minutes=str(self.settings.minutes),
                site_script=self.settings.script,
            )
            return NextStep("submit", submit_command(node, self.settings), call, "submitting the test job")
        if not self._sent("resume"):
            if self.progress.steps[1].age < STATE_SAVED:  # the second step was sent once the fence was seen
                return Verified(Result.PENDING, "fenced")
            doing = f"resuming it behind its fence, to run job {job.id}"
            return NextStep("resume", resume_command(node), commands.RESUME(node=node), doing, returns_to_service=True)
        if self._busy(job) or self.node.silent:
            return Verified(Result.PENDING, f"job {job.id} is {job.state.lower()}")
        interval = self.health_check_interval
        if interval and job.end and self.now < job.end + interval + HEALTH_CHECK_RUNS:
            return Verified(Result.PENDING, f"job {job.id} passed; waiting for Slurm's health check to run")
        if self._tries("return") >= MOST_TRIES:
            return self._stuck(f"job {job.id} passed, but its fence could not be removed")
        doing = f"job {job.id} passed, so it goes back to users"
        return NextStep("return", delete_command(node), commands.RETURN(node=node), doing, returns_to_service=True)

    def _put_back(self, failure: str) -> NextStep | Verified:
        node = self.node
        untouched = node.taken_out and not self._sent("resume")
        if not untouched and not (self._sent("drain") and node.taken_out and self._took_effect_or_tried(failure)):
            if self._tries("drain") >= MOST_TRIES:
                return self._stuck(f"{failure}, and it could not be drained")
            reason = self._reason(failure)
            command = f"scontrol update NodeName={node.name} State=DRAIN Reason={shlex.quote(reason)}"
            call = commands.DRAIN(node=node.name, reason=reason)
            return NextStep("drain", command, call, f"{failure}, so it is drained again", failure=failure)
        if not self.fence:
            return Verified(Result.FAILED, f"{failure}. It stays out ({node.state}).")
        if self._tries("unfence") >= MOST_TRIES:
            return self._stuck(f"{failure}, and its fence could not be removed")
        doing = "it is out, so its fence is removed"
        return NextStep("unfence", delete_command(node.name), commands.UNFENCE(node=node.name), doing, failure=failure)

    def _took_effect_or_tried(self, failure: str) -> bool:
        return self._is_drained_with(failure) or self._tries("drain") >= MOST_TRIES

    def _reason(self, failure: str) -> str:
        """The old reason, the result, and whatever else this drain would overwrite."""
        old, current = self.progress.before.reason, self.node.reason
        also = f'; it had become "{current}"' if current not in (old, "") and current not in failure else ""
        return " ".join(f"{old.partition(RESULT_MARK)[0]}{RESULT_MARK}{_result(failure)}{also}".split())

    def _tries(self, name: str) -> int:
        return sum(step.name == name for step in self.progress.steps)

    def _stuck(self, why: str) -> Verified:
        said, name = _said(self.progress.steps[-1]), FENCE_PREFIX + self.node.name
        left = f"The reservation {name} still keeps users off it" if self.fence else "Users' jobs can land on it"
        return Verified(Result.FAILED, f"{why} ({said}). {left}; it is {described(self.node)}.")


def job_name(progress: Progress) -> str:
    """With the test's own id, so that an earlier test's pass cannot count."""
    return f"{FENCE_PREFIX}{progress.before.name}-{progress.id}"


def fence_command(node: str) -> str:
    return (
        f"scontrol create reservation ReservationName={FENCE_PREFIX}{node} Nodes={node} Users=$USER StartTime=now "
        "Duration=UNLIMITED Flags=MAINT,IGNORE_JOBS"
    )


def submit_command(node: str, settings: JobSettings) -> str:
    job = f"drainbot's checks, then {settings.script}" if settings.script else "drainbot's checks"
    return f"sbatch --reservation={FENCE_PREFIX}{node} -w {node} --exclusive --time={settings.minutes + 1}  # {job}"


def resume_command(node: str) -> str:
    return f"scontrol update NodeName={node} State=RESUME"


def delete_command(node: str) -> str:
    return f"scontrol delete ReservationName={FENCE_PREFIX}{node}"


def _result(failure: str) -> str:
    return clip(failure, 500)


def _said(step: SentStep) -> str:
    return step.reply or "its command got no reply"
