import random

import pytest

from diagnostics.slurm.node.outcomes.black_holes import find_streaks
from diagnostics.slurm.node.outcomes.wording import black_holes
from tests.diagnostics.slurm.node.outcomes.jobs import NOON, failed, failures, ran

OTHERS = [ran(f"n{number}", 0, user="carol") for number in range(5, 9)]
TWO_USERS = failures("n1", 3) + failures("n1", 3, start=1, user="bob")
RUNNING = {"state": "RUNNING", "seconds": 90}


def judged(jobs, returned=None):
    return black_holes(find_streaks(jobs, returned or {}), jobs)


def array(outcomes):
    return [run(node, task // 4, job=9, task=task, submit=NOON) for task, (run, node) in enumerate(outcomes)]


def by_hand(times, **fields):
    """Each user submits again a few minutes after a failure."""
    users = enumerate(["alice", "bob"])
    return [failed("n1", 200 * turn + at, user=user, **fields) for at, user in users for turn in range(times)]


ACCUSED = {
    "two users who keep trying": by_hand(5),
    "two users whose jobs had been waiting": by_hand(2, submit=NOON),
    "two users": TWO_USERS,
    "four users once each": [failed("n1", at, user=user) for at, user in enumerate(["a", "bb", "ccc", "dddd"])],
    "the same work passes elsewhere": [*failures("n1"), ran("n2", 4)],
    "the same work still runs elsewhere": [*failures("n1"), ran("n2", 0, **RUNNING)],
    "a stray pass of other work": [*failures("n1"), ran("n2", 4), ran("n1", 7, work="hostname")],
    "a long job from before the fault ends well": [ran("n1", -900, seconds=1000, user="carol"), *TWO_USERS],
    "an array that passes between its failures": array([(failed, "n1"), (ran, "n2"), (ran, "n3")] * 5),
    "jobs of two nodes whose other node is sound": [*failures("n1,n2"), ran("n2,n3", 16)],
    "the last node of an array cannot open output files": [
        ran("n2", 0, job=9, task=0),
        *(failed("n1", task, job=9, task=task, exit_code="0:53") for task in range(1, 7)),
    ],
}
SPARED = {
    "one user's broken jobs": failures("n1", 50),
    "a broken array on several nodes": array([(failed, "n1"), (failed, "n2")] * 20),
    "an array whose inputs run out": array([(ran, "n2"), (ran, "n3"), *[(failed, "n1")] * 30]),
    "an array whose first inputs are bad": array([*[(failed, "n1")] * 8, *[(ran, "n2")] * 8]),
    "a bad edit after it passed": [ran("n2", -300), *failures("n1")],
    "a fix after it failed": [*failures("n1"), ran("n2", 300)],
    "other work of the same user passes": [*failures("n1"), ran("n2", 4, work="test")],
    "a second user fails once": [*failures("n1"), failed("n1", 4, user="bob")],
    "two users who each debug a script": by_hand(3),
    "two users hours apart": failures("n1", 3) + failures("n1", 3, start=7200, user="bob"),
    "two users whose work fails on a sound node too": [
        *TWO_USERS,
        *(failed("n2", at, user=user) for at, user in enumerate(["alice", "bob"])),
        ran("n2", 5, user="carol"),
    ],
    "the failed work has passed there since": [*TWO_USERS, ran("n1", 60)],
    "two other jobs have passed there since": [*TWO_USERS, ran("n1", 60, work="a"), ran("n1", 70, work="b")],
    "failures after minutes of work": [ran("n2", 4), *failures("n1", seconds=600)],
    "cancellations": failures("n1", state="CANCELLED") + failures("n1", state="CANCELLED", user="bob"),
    "two nodes that only ever failed together": failures("n1,n2") + failures("n1,n2", user="bob"),
}


@pytest.mark.parametrize("case", ACCUSED)
def test_a_black_hole_is_named(case):
    [finding] = judged(OTHERS + ACCUSED[case])
    assert (finding.cause, finding.subjects, finding.actions) == ("node.black-hole", ("n1",), ("drain",))


@pytest.mark.parametrize("case", SPARED)
def test_a_sound_node_is_not(case):
    assert judged(OTHERS + SPARED[case]) == ()


def test_it_says_how_many_jobs_and_where_they_pass():
    [finding] = judged([*TWO_USERS, *failures("n1", 2, start=9), ran("n2", 4)])
    assert finding.summary == "n1 has failed 8 jobs of 2 users in 13 s."
    assert "The same work runs well on n2." in finding.detail
    assert finding.confidence == "confirmed"


def test_failures_from_before_a_return_to_service_do_not_count():
    assert judged(TWO_USERS, {"n1": NOON + 60}) == ()


@pytest.mark.parametrize(("failing", "sound"), [(3, 1), (40, 1000)])
def test_many_nodes_at_once_is_the_clusters_fault(failing, sound):
    jobs = [job for n in range(failing) for user in ("alice", "bob") for job in failures(f"n{n}", 3, user=user)]
    [finding] = judged(jobs + [ran(f"ok{n}", 0, user="carol") for n in range(sound)])
    assert (finding.cause, finding.subjects, finding.actions) == ("node.many-failing", (), ())


def test_two_black_holes_among_sound_nodes_are_both_named():
    jobs = [*OTHERS, *failures("n1"), *failures("n2"), ran("n3", 4)]
    assert [finding.subjects for finding in judged(jobs)] == [("n1",), ("n2",)]


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.7])
def test_work_that_fails_at_random_accuses_nobody(rate):
    chance = random.Random(1)
    jobs = [
        (failed if chance.random() < rate else ran)(f"n{chance.randrange(200)}", at, user=chance.choice(["a", "bb"]))
        for at in range(4000)
    ]
    assert judged(jobs) == ()
