import pytest

from bot.questions.sentences import Sentence
from diagnostics.names import Names

NAMES = Names(
    frozenset({"node01", "node02", "node03", "GPU-a-07", "login", "ip-10-0-0-1"}),
    frozenset({"batch", "long", "gpu", "all"}),
)


@pytest.mark.parametrize(
    ("text", "jobs"),
    [
        ("jobs 2, 4 and 5", ["2", "4", "5"]),
        ("job 12_3 and 4 GPUs", ["12_3"]),
        ("job4812+1?", ["4812+1"]),
        ("4812.", ["4812"]),
        ("why has 4812 waited 3 hours for 8 a100s since 10:30", ["4812"]),
        ("incident 7 on rack 12, ticket OPS-77, Slurm 24.11, 95%", []),
        ("4812이 3시간째 대기", ["4812"]),
        ("ジョブ４８１２と4813は？", ["4812", "4813"]),
        ("node[01-03] and ip-10-0-0-1", []),
    ],
)
def test_a_number_is_a_job_unless_it_counts_or_names_something_else(text, jobs):
    sentence = Sentence.of(text)
    assert (sentence.named_jobs() or sentence.bare_numbers()) == jobs


@pytest.mark.parametrize(
    ("text", "nodes", "unknown"),
    [
        ("`Node01`,node02.example.org", ["node01", "node02"], []),
        ("gpu-A-07은?", ["GPU-a-07"], []),
        ("is login slow, and node 3?", ["login", "node03"], []),
        ("node[01-02] and node[08-09]", ["node01", "node02"], ["node[08-09]"]),
        ("nod2 or node77 with python3 on h100", [], ["nod2", "node77"]),
    ],
)
def test_nodes_are_found_however_they_are_written(text, nodes, unknown):
    assert (Sentence.of(text).nodes(NAMES), Sentence.of(text).unknown_nodes(NAMES)) == (nodes, unknown)


@pytest.mark.parametrize(
    ("text", "partitions"),
    [
        ("how long until the maintenance", []),
        ("are all nodes up", []),
        ("who has a gpu", []),
        ("anything free in gpu?", ["gpu"]),
        ("is Batch full", ["batch"]),
        ("gpu는 어때요", ["gpu"]),
    ],
)
def test_a_partition_with_an_everyday_name_counts_only_as_a_place(text, partitions):
    assert Sentence.of(text).partitions(NAMES) == partitions


@pytest.mark.parametrize(("typed", "meant"), [("node2", "node02"), ("nod03", "node03"), ("node20", ""), ("x1", "")])
def test_a_near_name_has_the_same_numbers(typed, meant):
    assert NAMES.nearest_node(typed) == meant
