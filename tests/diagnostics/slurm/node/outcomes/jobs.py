"""Runs of jobs, written briefly."""

from itertools import count

from diagnostics.slurm.client.outcomes import Outcome

NOON = 1_800_014_400
_ids = count(1)


def ran(nodes, at, *, user="alice", work="train", state="COMPLETED", seconds=5, **fields):
    known = {"job": next(_ids), "submit": NOON + at, "exit_code": "1:0" if state == "FAILED" else "0:0"} | fields
    return Outcome(
        number=next(_ids),
        user=user,
        work=sum(f"{user}/{work}".encode()) * 1000 + len(work),
        state=state,
        start=NOON + at,
        end=NOON + at + seconds,
        nodes=tuple(nodes.split(",")),
        **known,
    )


def failed(nodes, at, **fields):
    return ran(nodes, at, **{"state": "FAILED", "seconds": 1} | fields)


def failures(nodes, times=6, start=0, **fields):
    return [failed(nodes, start + 3 * turn, **fields) for turn in range(times)]
