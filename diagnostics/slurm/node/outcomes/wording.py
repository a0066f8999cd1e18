"""Puts black holes and lemons into words. They give counts, and name no user and no job."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from diagnostics import hostlist
from diagnostics.causes import cause
from diagnostics.findings import Confidence, Evidence, Finding
from diagnostics.slurm.client.outcomes import Outcome
from diagnostics.slurm.node.outcomes.black_holes import OUTPUT_FILE_FAILED, Streak
from diagnostics.slurm.node.outcomes.lemons import Lemon
from diagnostics.words import age, clip, count, listed, moment

MANY_NODES = 8
AT_ONCE_SECONDS = 3600


def black_holes(streaks: Sequence[Streak], jobs: Sequence[Outcome]) -> tuple[Finding, ...]:
    """Where many nodes, or most of those in use, fail jobs at once, the fault is the cluster's and none is accused."""
    witnessed = sorted((streak for streak in streaks if streak.witnessed), key=lambda streak: -len(streak.failures))
    if not witnessed:
        return ()
    since = max(streak.failures[-1].end for streak in witnessed) - AT_ONCE_SECONDS
    failing = [streak for streak in streaks if streak.failures[-1].end >= since]
    together = [streak for streak in failing if streak.witnessed]
    in_use = {node for job in jobs if job.end >= since for node in job.nodes}
    if len(together) < MANY_NODES and (len(failing) == 1 or 2 * len(failing) <= len(in_use)):
        return tuple(map(_black_hole, witnessed))
    failures = [job for streak in failing for job in streak.failures]
    nodes = [streak.node for streak in failing]
    everywhere = cause("node.many-failing").finding(
        (),
        "at-once",
        {"jobs": _jobs_of_users(failures), "count": count(len(nodes), "node"), "nodes": hostlist.brief(nodes)},
        confidence=Confidence.LIKELY,
        evidence=(_exit_codes(failures),),
        diagnose=tuple(nodes[:3]),
    )
    return (everywhere, *(_black_hole(streak) for streak in witnessed if streak not in together))


def lemon(found: Lemon, days: int) -> Finding:
    facts = []
    if found.fails_work:
        facts.append(
            f"It failed {found.failures:,} of {count(found.runs, 'run')} of work that also passes, "
            f"where any node would fail about {round(found.expected):,}."
        )
    if found.outages:
        relapses = f", {found.relapses:,} of them within a day of its return" if found.relapses else ""
        lost = f", and took {count(found.jobs_lost, 'job')} with it" if found.jobs_lost else ""
        facts.append(f"It had {count(len(found.outages), 'unplanned outage')}{relapses}{lost}.")
    return cause("node.lemon").finding(
        (found.node,),
        "fails-work" if found.fails_work else "outages",
        {"facts": " ".join(facts), "outages": len(found.outages), "days": days},
        confidence=Confidence.LIKELY if found.fails_work else Confidence.POSSIBLE,
        evidence=tuple(Evidence(f"Out at {moment(out.start)}", clip(out.reason, 200)) for out in found.outages[-5:]),
        drain_reason="keeps failing; to be tested",
        actions=("drain",),
        diagnose=(found.node,),
    )


def _black_hole(streak: Streak) -> Finding:
    first, last = streak.failures[0], streak.failures[-1]
    facts = [f"Each ended within a minute, the last at {moment(datetime.fromtimestamp(last.end, UTC))}."]
    if streak.elsewhere:
        others = hostlist.brief(node for job in streak.elsewhere for node in job.nodes)
        facts.append(f"The same work runs well on {others}.")
    facts.append(
        f"{count(streak.passes, 'other job')} passed there." if streak.passes else "None has passed there since."
    )
    if 2 * sum(job.exit_code == OUTPUT_FILE_FAILED for job in streak.failures) > len(streak.failures):
        facts.append("Slurm could not open their output files, so look for a lost mount.")
    return cause("node.black-hole").finding(
        (streak.node,),
        "failing",
        {
            "jobs": _jobs_of_users(streak.failures),
            "span": age(timedelta(seconds=max(1, last.end - first.start))),
            "facts": " ".join(facts),
        },
        confidence=Confidence.CONFIRMED if streak.elsewhere and streak.several_users else Confidence.LIKELY,
        evidence=(_exit_codes(streak.failures),),
        drain_reason=f"failed {_jobs_of_users(streak.failures)} within seconds",
        actions=("drain",),
        diagnose=(streak.node,),
    )


def _jobs_of_users(jobs: Sequence[Outcome]) -> str:
    return f"{count(len(jobs), 'job')} of {count(len({job.user for job in jobs}), 'user')}"


def _exit_codes(jobs: Sequence[Outcome]) -> Evidence:
    codes = Counter(job.exit_code for job in jobs).most_common()
    return Evidence("sacct", listed([f"{count(times, 'job')} FAILED with {code}" for code, times in codes]))
