"""What to type: the same submission again, with the option that it needs."""

import math
import re
import shlex
from collections.abc import Sequence

from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.findings import Step
from diagnostics.masking import mask
from diagnostics.slurm.client import units
from diagnostics.slurm.client.runs import Run
from diagnostics.slurm.failed.case import Case, Ceilings
from diagnostics.slurm.failed.record import peak_mb

_SHORT = {"time": "t", "exclude": "x", "nodelist": "w", "array": "a", "dependency": "d", "hold": "H", "begin": "b"}
_FLAGS = re.compile(  # the options of sbatch that take no value, unless after an equals sign
    r"-[HkOQsvW]+|--(parsable|hold|exclusive|(no-)?requeue|no-kill|overcommit|oversubscribe|contiguous|quiet|verbose"
    r"|wait|spread-job|use-min-nodes|nice|propagate|get-user-env|reboot|ignore-pbs)"
)
_PLAIN_WORD = re.compile(r"[\w@%+=:,./\[\]-]+")


def more_memory(cases: Sequence[Case], ceilings: Ceilings) -> Step:
    """A job is killed on its way up, so its peak is only a lower bound."""
    case = cases[0]
    run = case.run
    if not run.memory_mb:
        return Step("Submit it again with a larger --mem, or make it use less.")
    peak = max(peak_mb(each.run) for each in cases)
    if max(run.memory_mb, peak) >= ceilings.memory_mb:
        most = units.size(ceilings.memory_mb)
        return Step(f"{most} a node is the most that it can get in {run.partition}: use less, or another partition.")
    wanted = max(2 * run.memory_mb, peak * 5 // 4)
    wanted = min(_round_up(wanted, 1024 if wanted > 2048 else 100), ceilings.memory_mb)
    # sbatch refuses --mem beside a --mem-per-cpu in the script.
    per = re.search(r"--mem-per-(cpu|gpu)", f"{run.submit_line} {case.log.directives if case.log else ''}")
    shares = max(1, (run.cpus if per and per[1] == "cpu" else run.gpus) // (len(run.nodes) or 1)) if per else 1
    each = wanted // shares
    size = f"{each // 1024}G" if each % 1024 == 0 else f"{each}M"
    return resubmit(cases, f"mem-per-{per[1]}" if per else "mem", size)


def more_time(cases: Sequence[Case], ceilings: Ceilings) -> Step:
    run = cases[0].run
    if run.minutes == units.UNLIMITED:
        return Step("If it was still working, submit it again with a longer --time.")
    if run.minutes >= ceilings.minutes:
        most = units.span(ceilings.minutes)
        return Step(f"{most} is the most that it can get in {run.partition}: use checkpoints, or another partition.")
    return resubmit(cases, "time", units.clock(min(2 * run.minutes, ceilings.minutes)))


def without_nodes(cases: Sequence[Case], nodes: Sequence[str]) -> Step:
    """--exclude replaces any earlier one, so those nodes are named again."""
    case = cases[0]
    asked = f"{case.log.directives if case.log else ''} {case.run.submit_line.partition(' --wrap')[0]}"
    earlier = re.findall(r"\s(?:-x\s*|--exclude[=\s]+)['\"]?([\w,.\[\]-]+)", asked)[-1:]
    try:
        names = [*nodes, *hostlist.expand("".join(earlier))]
    except BadInput:
        names = list(nodes)
    return resubmit(cases, "exclude", hostlist.fold(names), dropped=("nodelist",))


def resubmit(cases: Sequence[Case], option: str = "", value: str = "", dropped: Sequence[str] = ()) -> Step:
    run = cases[0].run
    changes = {option: value} if option else {}
    if run.task.isdecimal():
        changes["array"] = _ranges(sorted({int(case.run.task) for case in cases if case.run.task.isdecimal()}))
    added = [f"--{name}={text}" for name, text in changes.items()]
    text = f"Submit it again with {' '.join(added)}." if added else "Submit it again."
    if len(text) > 300:
        return Step(f"Submit the failed tasks again{f' with {added[0]}' if option else ''}.")
    kept = _arguments(run, {*changes, *dropped, "dependency", "parsable", "hold", "begin"})
    if kept is None:
        return Step(text)
    return Step(text, f"cd {shlex.quote(run.work_dir)} && {shlex.join(['sbatch', *added, *kept])}", run_as=run.user)


def _arguments(run: Run, replaced: set[str]) -> list[str] | None:
    """Its arguments to sbatch without the replaced options. None unless they are sure, as Slurm keeps no quotes."""
    program, *words = run.submit_line.split(" ")
    plain = all(map(_PLAIN_WORD.fullmatch, words)) and mask(run.submit_line) == run.submit_line and " " not in run.name
    if program.rpartition("/")[2] != "sbatch" or not plain or not run.work_dir:
        return None
    names = {f"--{name}" for name in replaced} | {f"-{_SHORT[name]}" for name in replaced & _SHORT.keys()}
    kept: list[str] = []
    while words and words[0].startswith("-"):
        word = words[0]
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        if name in ("--wrap", "--chdir", "-D"):  # with another folder, the script's path is not from WorkDir
            return None
        length = 2 if word == name and not _FLAGS.fullmatch(word) else 1
        kept += [] if name in names else words[:length]
        words = words[length:]
    return [*kept, *words] if words and ":" not in words else None


def _ranges(numbers: Sequence[int]) -> str:
    present = set(numbers)
    lows, highs = [n for n in numbers if n - 1 not in present], [n for n in numbers if n + 1 not in present]
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in zip(lows, highs, strict=True))


def _round_up(number: int, step: int) -> int:
    return math.ceil(number / step) * step
