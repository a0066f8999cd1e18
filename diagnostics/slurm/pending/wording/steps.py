"""What to do about a job: the commands, and what each would cost the job."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from diagnostics import causes
from diagnostics.findings import Outlook, Step
from diagnostics.slurm.client import units
from diagnostics.slurm.client.jobs import Job, Request
from diagnostics.slurm.pending.fixes.plans import Plan, applied, plans
from diagnostics.slurm.pending.model.obstacles import Obstacle
from diagnostics.slurm.pending.rules.judge import Diagnosis, Judge
from diagnostics.slurm.pending.wording.parts import Part, handle_of, parts_of
from diagnostics.slurm.pending.wording.privacy import as_seen
from diagnostics.viewer import Viewer
from diagnostics.words import clip, listed

_MOST_PARTS = 10
_SLIGHT = 0.75  # a job that keeps this much of its time or memory is still the same job
_IF_NOT_SMALLER = {
    Outlook.NEVER: "If it needs all that it asks for, split the work up and submit it again.",
    Outlook.BLOCKED: "If it needs all that it asks for, ask an administrator.",
    Outlook.UNKNOWN: "If it needs all that it asks for, leave it, and ask again in a few minutes.",
    Outlook.WAITING: "If it needs all that it asks for, leave it to wait.",
}


def next_steps(parts: Sequence[Part], judge: Judge, viewer: Viewer) -> tuple[Step, ...]:
    """Where several parts are stuck, one command mends them all."""
    stuck = [part for part in parts[:_MOST_PARTS] if part[0].first.stuck] or [parts[0]]
    steps = [_part_steps(part, judge, viewer) for part in stuck]
    firsts = list(dict.fromkeys(found[0] for found in steps if found and found[0].command))
    if len(firsts) < 2 or len({step.run_as for step in firsts}) > 1:
        return tuple(steps[0])
    command = " && ".join(str(step.command) for step in firsts)
    return (Step(f"Update the {len(firsts)} parts that are stuck.", command, run_as=firsts[0].run_as),)


def first_steps(job: Job, judge: Judge, viewer: Viewer) -> list[Step]:
    """For a job that is told in brief: its steps as far as the first that its owner can take, and at most two."""
    steps = next_steps(parts_of(judge.diagnoses(judge.queue.families[job.family])), judge, viewer)
    owners = [step for step in steps if step.run_as == job.request.user]
    return list(dict.fromkeys([*steps[:1], *owners[:1]]))


def _part_steps(part: Part, judge: Judge, viewer: Viewer) -> list[Step]:
    """An update that changes what the job does never comes first."""
    diagnosis, handle = part[0], handle_of(part, judge)
    job, obstacle = diagnosis.job, as_seen(diagnosis.first, viewer)
    updates = [_update_step(plan, diagnosis.request, handle) for plan in plans(diagnosis, judge)]
    whole, cuts = [step for step, cut in updates if not cut], [step for step, cut in updates if cut]
    others = _other_steps(diagnosis, obstacle, handle)
    if blocker := obstacle.blocker:
        text = f"Hold job {blocker.family}, which frees its nodes, and then ask why that job cannot start."
        return [Step(text, shlex.join(["scontrol", "hold", blocker.family]), run_as=blocker.request.user)]
    if obstacle.root and obstacle.stuck:
        root = obstacle.root[0]
        there = [
            replace(step, text=f"Free job {root.family} first. {step.text}")
            for step in first_steps(root, judge, viewer)
        ]
        alone = obstacle.outlook is Outlook.BLOCKED or sum(found.stuck for found in diagnosis.obstacles) == 1
        leads = alone and (root.request.user == diagnosis.request.user or not whole)
        whole = there + whole if leads else whole + there
    if obstacle.outlook is Outlook.NEVER and not whole and not cuts:
        text = "Cancel it, and submit it again with a request that fits."
        others.append(
            Step(text, shlex.join(["scancel", job.family if "+" in job.id else handle]), run_as=diagnosis.request.user)
        )
    if whole:
        return whole + (others if len(whole + cuts) < 2 or obstacle.outlook is Outlook.BLOCKED else []) + cuts
    # An administrator's step lifts one obstacle, so it leads only if that is the only one.
    alone = len({found.identity for found in diagnosis.obstacles if found.stuck}) <= 1
    if cuts and not (others and alone):
        return [Step(_IF_NOT_SMALLER[obstacle.outlook]), *cuts, *others]
    return others + cuts


def _other_steps(diagnosis: Diagnosis, obstacle: Obstacle, handle: str) -> list[Step]:
    job, release = diagnosis.job, shlex.join(["scontrol", "release", handle])
    values = obstacle.texts | {"job": handle, "owner": job.request.user}
    steps = [*obstacle.steps, *(causes.fill_step(step, values) for step in obstacle.said.steps or ())]
    if job.reason == "BadConstraints":  # Slurm's hold outlasts its cause
        steps[: len(obstacle.steps)] = [
            replace(step, command=f"{step.command} && {release}") for step in obstacle.steps
        ]
    return steps


def _update_step(plan: Plan, request: Request, handle: str) -> tuple[Step, bool]:
    """The step, and whether it cuts the job down by more than a little."""
    settings = {name: value for update in plan for name, value in update.settings.items()}
    words = ["scontrol", "update", f"JobId={handle}", *(f"{name}={value}" for name, value in settings.items())]
    commands = [shlex.join(words)] if settings else []
    if any(update.release for update in plan):
        commands.append(shlex.join(["scontrol", "release", handle]))
    # A quantity that was resized twice is told once, at its last value.
    text = listed(list({next(iter(update.settings), update.text): update.text for update in plan}.values()))
    losses = _losses(request, applied(request, plan))
    warning = f" This changes the job, which asked for {listed(list(losses))}." if losses else ""
    step = Step(f"{text[0].upper()}{text[1:]}.{warning}", " && ".join(commands), run_as=request.user)
    return step, any(losses.values())


def _losses(before: Request, after: Request) -> dict[str, bool]:
    """What the job asked for and would no longer get, and for each whether that is more than slight."""
    losses = {}
    if after.minutes < before.minutes:
        losses[units.span(before.minutes)] = after.minutes < (before.min_minutes or before.minutes * _SLIGHT)
    if after.memory_mb < (memory_mb := before.memory_mb or units.UNLIMITED) and after.memory_mb:
        asked = units.amount(memory_mb, "mem") if before.memory_mb else "all of each node's memory"
        losses[asked] = after.memory_mb < memory_mb * _SLIGHT
    old, new = _counts(before), _counts(after)
    losses |= {units.amount(number, name): True for name, number in old.items() if new.get(name, 0) < number}
    if before.features != after.features:
        losses[f"the features {clip(before.features, 80)}"] = True
    if after.tmp_disk_mb < before.tmp_disk_mb:
        losses[f"{units.size(before.tmp_disk_mb)} of temporary disk"] = True
    return losses


def _counts(request: Request) -> dict[str, int]:
    counts = {"cpu": request.tasks * request.cpus_per_task, "node": request.nodes}
    counts |= {f"gres/{gres.name}": gres.count for gres in request.gres}
    return counts | {f"license/{name}": number for name, number in request.licences}
