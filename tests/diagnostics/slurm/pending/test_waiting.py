"""What a job waits for, where the sandbox cannot stage it, and what PrivateData leaves of that."""

from dataclasses import asdict, replace
from datetime import timedelta

import pytest

from diagnostics.slurm.client.accounting import Cap
from diagnostics.slurm.client.inventory import parse_inventory
from diagnostics.slurm.client.jobs import Gres
from diagnostics.slurm.client.queue import Load, PlannedJob, RunningJob, parse_load
from diagnostics.slurm.client.reservations import Reservation, parse_licences
from diagnostics.slurm.pending.rules.judge import Judge
from diagnostics.slurm.pending.wording.summaries import summarise
from diagnostics.transport.commands import Output
from diagnostics.viewer import Private, Viewer
from diagnostics.words import moment
from tests.diagnostics.slurm.pending.made_up import CPU_NODES, GPU_NODES, NOW, cluster, explain, job

ALICE = Viewer(hidden=frozenset(Private), user="alice")
MIXED_GPUS = replace(GPU_NODES, state="mixed")


def hours(number):
    return NOW + timedelta(hours=number)


def running(number, node_list, end, state="RUNNING", **tres):
    tres = {"cpu": 1, "node": 1} | {name.replace("gpu", "gres/gpu"): count for name, count in tres.items()}
    return RunningJob(id=str(number), user="bob", qos="normal", node_list=node_list, end=end, state=state, tres=tres)


def loaded(groups, *jobs, planned=(), **fields):
    return cluster(groups=groups, load=Load(jobs, planned), running=jobs, **fields)


def test_gpus_count_only_if_they_are_on_one_node():
    jobs = running(901, "g1", hours(1), gpu=1), running(902, "g1", hours(5), gpu=2), running(903, "g2", hours(3), gpu=2)
    [found] = explain(job(gres=(Gres("gpu:a100", 3, "node"),)), loaded([MIXED_GPUS], *jobs))
    assert found.summary.endswith(f"it needs 3 a100 GPUs, which running jobs should free by {moment(hours(3))}.")
    assert found.detail == f"In use by bob's job 903 (2 GPUs on g2), until {moment(hours(3))}."


@pytest.mark.parametrize("reason", ["Priority", "Resources", "ReqNodeNotAvail, May be reserved for other job"])
def test_on_an_idle_cluster_slurms_reason_is_neither_believed_nor_overruled(reason):
    ahead = PlannedJob(id="3", number=3, user="bob", partition="main", priority=9)
    [found] = explain(job(reason=reason), loaded([replace(CPU_NODES, state="idle")], planned=(ahead,)))
    assert found.outlook == "unknown"
    assert reason in found.summary


@pytest.mark.parametrize(("ended_minutes_ago", "outlook"), [(1, "waiting"), (60, "blocked")])
def test_its_only_node_is_still_completing(ended_minutes_ago, outlook):
    ended = running(901, "g[1-2]", NOW - timedelta(minutes=ended_minutes_ago), state="COMPLETING")
    [found] = explain(job(), loaded([replace(GPU_NODES, state="idle+completing")], ended))
    assert (found.outlook, found.diagnose) == (outlook, ("g1", "g2"))


def test_usage_that_no_running_job_accounts_for():
    facts = loaded([CPU_NODES], caps={("GrpTRES", "cpu"): Cap(4, 4)})
    assert explain(job(reason="QOSGrpCpuLimit"), facts)[0].outlook == "unknown"


def test_a_licence_with_a_line_for_each_layer():
    lines = [
        f"LicenseName=flat Total={total} Used=0 Free={total} Remote=no Nodes={nodes} Mode=1"
        for total, nodes in ((8, "c[1-8]"), (2, "g[1-2]"))
    ]
    facts = cluster(licences=parse_licences(Output(source="", at=NOW, status=0, stdout="\n".join(lines))))
    assert explain(job(licences=(("flat", 5),)), facts)[0].outlook == "waiting"
    assert explain(job(licences=(("flat", 9),), reason="Licenses"), facts)[0].outlook == "unknown"
    assert explain(job(licences=(("flat", 11),)), facts)[0].outlook == "never"


SECRET_RESERVATION = Reservation(name="secret", start=hours(0), end=hours(9), hosts="c[1-8],g[1-2]")
BOBS_HELD_JOB = replace(job(901, "JobHeldUser", user="bob"), priority=0)
AHEAD = PlannedJob(id="902", number=902, user="bob", partition="main", priority=9, node_list="g1", start=hours(1))


@pytest.mark.parametrize(
    ("asked", "facts", "others", "secrets"),
    [
        (job(), loaded([GPU_NODES], running(901, "g[1-2]", hours(1)), planned=(AHEAD,)), (), ("901", "902", "bob")),
        (
            job(),
            loaded([GPU_NODES], running(901, "g1", hours(1)), caps={("GrpJobs", ""): Cap(1, 1)}),
            (),
            ("901", "bob"),
        ),
        (job(), cluster({("MaxTRESPA", "mem"): Cap(77)}), (), ("allows 77",)),
        (job(), cluster(reservations={"secret": SECRET_RESERVATION}), (), ("secret", "c[1-8]")),
        (job(dependency="afterok:901(unfulfilled)"), cluster(), (BOBS_HELD_JOB,), ("bob", "release")),
    ],
    ids=["nodes", "limit", "account", "reservation", "dependency"],
)
def test_private_data_changes_the_words_and_not_the_outlook(asked, facts, others, secrets):
    whole, screened = explain(asked, facts, *others), explain(asked, facts, *others, viewer=ALICE)
    assert [found.outlook for found in screened] == [found.outlook for found in whole]
    for secret in secrets:
        assert secret in str(list(map(asdict, whole)))
        assert secret not in str(list(map(asdict, screened)))


def test_a_summary_does_not_pass_the_askers_jobs_off_as_the_clusters():
    jobs = [job()]
    assert summarise(jobs, Judge(cluster(), jobs), "", ALICE).headline.startswith("You may see 1 pending job")
    assert summarise(jobs, Judge(cluster(), jobs), "alice", ALICE).headline.startswith("alice has 1 pending job")


@pytest.mark.parametrize(
    ("per_node", "per_job"), [("gres:gpu:a100:2,gres:gpu:v100:1", "N/A"), ("gres:gpu:1", "gres:gpu:6")]
)
def test_a_running_job_holds_all_the_gpus_that_it_asked_for(per_node, per_job):
    row = f"RUNNING|(null)|None|9|5|0|g[1-2]|{per_node}|{per_job}|1:00|9|bob|1|lab|normal|main|(null)|0|cpu=2,node=2|"
    [found] = parse_load(Output(source="", at=NOW, status=0, stdout=row.replace("|", "\0"))).running
    assert found.tres["gres/gpu"] == 6


@pytest.mark.parametrize(("gres", "used_up"), [("disk:ssd:no_consume:1", False), ("disk:ssd:1", True)])
def test_a_no_consume_gres_is_not_used_up(gres, used_up):
    row = f"main|1|g1|64|2|32|512000|0|gpu:2(S:0,1),{gres}|(null)|mixed|none|"
    groups = parse_inventory(Output(source="", at=NOW, status=0, stdout=row.replace("|", "\0")))["main"]
    holder = running(901, "g1", hours(3), **{"gres/disk": 1, "gres/disk:ssd": 1})
    [found] = explain(job(gres=(Gres("disk:ssd", 1, "node"),)), loaded(groups, holder))
    assert (moment(hours(3)) in found.summary) == used_up
