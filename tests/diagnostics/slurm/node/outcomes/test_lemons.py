import random
from datetime import UTC, datetime, timedelta

from diagnostics.slurm.node.outcomes import wording
from diagnostics.slurm.node.outcomes.lemons import find_lemons, tally
from diagnostics.system import PastReason
from tests.diagnostics.slurm.node.outcomes.jobs import NOON, failed, failures, ran


def outage(node, hour, reason="Not responding", hours=1):
    start = datetime.fromtimestamp(NOON, UTC) + timedelta(hours=hour)
    end = start + timedelta(hours=hours)
    return PastReason(node=node, state="DOWN", reason=reason, reason_by="slurm", start=start, end=end)


def runs(seed, rates):
    chance = random.Random(seed)
    return [
        (failed if chance.random() < rates[node] else ran)(f"n{node}", turn * 100 + node)
        for turn in range(100)
        for node in range(len(rates))
    ]


def test_a_count_of_outages_ranks_and_does_not_convict():
    events = [outage("n1", 0), outage("n1", 5, "Kill task failed"), outage("n1", 200), outage("n2", 50)]
    [found] = find_lemons([tally([ran("n1,n2", -60, state="NODE_FAIL", seconds=60)])], events)
    finding = wording.lemon(found, 28)
    assert (finding.summary, finding.confidence) == ("n1 went out 3 times in 28 days.", "possible")
    assert "1 of them within a day of its return, and took 1 job with it" in finding.detail
    assert "does not prove" in finding.detail


def test_planned_shared_and_reworded_outages_do_not_count():
    planned = [outage("n1", hour, "firmware update") for hour in (0, 50, 100)]
    shared = [outage(node, hour) for node in ("n2", "n3", "n4") for hour in (0, 50, 100)]
    reworded = [outage("n5", 300 + hour) for hour in range(4)]
    assert find_lemons([tally([])], planned + shared + reworded) == []


def test_a_node_that_fails_more_than_its_like_stands_out():
    [found] = find_lemons([tally(runs(1, [0.55, *[0.2] * 19]))], [])
    assert (found.node, found.fails_work) == ("n0", True)


def test_equal_nodes_do_not():
    assert [seed for seed in range(10) if find_lemons([tally(runs(seed, [0.2] * 20))], [])] == []


def test_one_bad_edit_is_one_event():
    jobs = failures("n1", 50) + failures("n2", 50) + [ran(f"n{3 + at % 4}", 1000 + at) for at in range(100)]
    assert find_lemons([tally(jobs)], []) == []
