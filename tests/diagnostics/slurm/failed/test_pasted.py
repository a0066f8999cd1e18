import re

import pytest

from diagnostics.slurm.failed.pasted import findings_in_table

HIDDEN_KILL = """\
$ sacct -j 811 -o JobID,JobName,ReqMem,MaxRSS,Elapsed,State,ExitCode
JobID           JobName     ReqMem     MaxRSS    Elapsed      State ExitCode
------------ ---------- ---------- ---------- ---------- ---------- --------
811            assemble         4G              00:12:40  COMPLETED      0:0
811.batch         batch                 5120K   00:12:40  COMPLETED      0:0
811.extern       extern                     0   00:12:40  COMPLETED      0:0
811.0            spades              4190112K   00:12:38 OUT_OF_ME+    0:125
"""
SEFF = """\
Job ID: 77
Cluster: hpc
User/Group: ann/ann
State: TIMEOUT (exit code 0)
Nodes: 1
Cores per node: 8
CPU Utilized: 00:00:03
CPU Efficiency: 0.00% of 1-08:00:00 core-walltime
Job Wall-clock time: 04:00:00
Memory Utilized: 12.50 MB
Memory Efficiency: 0.15% of 8.00 GB
"""


def table(*rows):
    return "\n".join(["JobID|State|ExitCode|NodeList", *rows]) + "\n"


@pytest.mark.parametrize(
    "mangle",
    [str, lambda text: re.sub(" +", " ", text), lambda text: re.sub("(?m)^", "    ", text)],
    ids=["as printed", "squeezed", "indented"],
)
def test_a_killed_step_is_found_under_a_completed_job(mangle):
    [found] = findings_in_table(mangle(HIDDEN_KILL))
    assert found.summary == "Job 811 shows as COMPLETED, but one of its steps ran out of memory."


def test_the_fix_has_a_number_where_the_table_shows_the_request():
    assert findings_in_table(HIDDEN_KILL)[0].next_steps[0].text == "Submit it again with --mem=8G."


@pytest.mark.parametrize(
    ("row", "cause", "blame"),
    [
        ("5|FAILED|0:53|n1", "output-file", "job"),
        ("5|FAILED|127:0|n1", "not-found", "job"),
        ("5|FAILED|139:0|n1", "crash", "job"),
        ("5|FAILED|0:9|n1", "killed", "unknown"),
        ("5|FAILED|1:0|n1", "program-error", "unknown"),
        ("5|CANCELLED by 1042|0:0|n1", "cancelled", "person"),
        ("5|NODE_FAIL|1:0|n[1-4]", "node-failure", "node"),
        ("5|PREEMPTED|0:0|n1", "preempted", "cluster"),
    ],
)
def test_a_record_alone_accuses_none_of_several_nodes(row, cause, blame):
    [found] = findings_in_table(table(row))
    assert (found.cause, found.blame, found.blamed_nodes) == (f"failure.{cause}", blame, ())


def test_jobs_are_grouped_by_cause():
    found = findings_in_table(
        table("1_1|TIMEOUT|0:0|n1", "1_2|TIMEOUT|0:0|n2", "1_3|FAILED|0:11|n1", "1_4|COMPLETED|0:0|n1")
    )
    assert [(each.summary, each.subjects) for each in found] == [
        ("2 jobs ran out of time.", ("1_1", "1_2")),
        ("Job 1_3 crashed.", ("1_3",)),
    ]


def test_seff_shows_a_hang():
    [found] = findings_in_table(SEFF)
    assert found.summary == "Job 77 sat idle until the time limit."


def test_scontrol_show_job():
    [found] = findings_in_table("JobId=640 JobName=wrap\n   JobState=FAILED Reason=RaisedSignal:53\n   ExitCode=0:53\n")
    assert found.cause == "failure.output-file"


@pytest.mark.parametrize(
    "text",
    [
        table("5|COMPLETED|0:0|n1", "5.batch|COMPLETED|0:0|n1", "5.0|CANCELLED|0:15|n1", "6|RUNNING|0:0|n2"),
        table("5|FAILED|1:0|n[9-1]"),
        "JobID State\n",
        "the JobID and State are in the mail\n12 FAILED\n",
    ],
)
def test_nothing_is_made_of_success_or_of_other_text(text):
    assert findings_in_table(text) == ()
