"""Rules for clusters that the sandbox cannot be: typed GPUs, threads, unlike nodes, long queues."""

from dataclasses import replace
from datetime import timedelta

import pytest

from diagnostics.findings import Unread
from diagnostics.slurm.client import units
from diagnostics.slurm.client.accounting import Cap, Qos
from diagnostics.slurm.client.history import submitted_minutes
from diagnostics.slurm.client.jobs import Gres
from diagnostics.slurm.client.partitions import AccessList, Partition
from diagnostics.slurm.client.reservations import Reservation
from diagnostics.slurm.pending.model import features
from diagnostics.slurm.pending.rules import judge
from diagnostics.slurm.pending.rules.judge import Judge
from diagnostics.slurm.pending.wording.summaries import summarise
from diagnostics.viewer import UNRESTRICTED
from tests.diagnostics.slurm.pending.made_up import (
    CONFIG,
    CPU_NODES,
    GPU_NODES,
    NOW,
    cluster,
    explain,
    job,
    owners_command,
)


def test_a_limit_on_one_type_of_gpu():
    facts = cluster({("MaxTRESPU", "gres/gpu:a100"): Cap(2)})
    [found] = explain(job(gres=(Gres("gpu:a100", 3, "node"),)), facts)
    assert found.summary.endswith("it asks for 3 a100 GPUs, and QOS normal allows 2 a100 GPUs per user.")
    assert owners_command(found) == "scontrol update JobId=7 Gres=gpu:a100:2"
    assert explain(job(gres=(Gres("gpu", 3, "node"),)), facts)[0].outlook == "waiting"


def test_a_type_of_gpu_that_no_node_has():
    [found] = explain(job(gres=(Gres("gpu:h100", 1, "node"),)), cluster())
    assert (found.outlook, found.cause) == ("never", "job.bad-constraints")
    assert owners_command(found) == "scancel 7"


def test_a_job_is_charged_for_whole_cores():
    facts = cluster({("MaxTRESPJ", "cpu"): Cap(3)}, [replace(CPU_NODES, threads=2)])
    [found] = explain(job(cpus=3, tasks=3), facts)
    assert "it asks for 4 CPUs" in found.summary
    assert owners_command(found).endswith("NumTasks=2 NumCPUs=2")


def test_the_only_large_nodes_are_out():
    facts = cluster(groups=[CPU_NODES, replace(GPU_NODES, state="down+not_responding", reason="Not responding")])
    assert explain(job(memory_mb=64000), facts)[0].outlook == "waiting"
    [found] = explain(job(memory_mb=64001), facts)
    assert (found.outlook, found.diagnose) == ("blocked", ("g1", "g2"))


@pytest.mark.parametrize(
    ("state", "outlook"),
    [
        ("idle+cloud+powered_down", "unknown"),  # Slurm would have given it these at once
        ("idle+cloud+not_responding+powering_up", "unknown"),
        ("idle+cloud+powering_down", "waiting"),
        ("down+reboot_issued", "waiting"),
    ],
)
def test_nodes_that_come_back_by_themselves_block_nothing(state, outlook):
    assert explain(job(), cluster(groups=[replace(CPU_NODES, state=state)]))[0].outlook == outlook


@pytest.mark.parametrize("required", ["fastnodes", "feature{fast}"])
def test_a_node_list_that_only_slurm_can_expand_is_no_ground_for_never(required):
    assert explain(job(required=required), cluster())[0].outlook in ("unknown", "waiting")


@pytest.mark.parametrize(
    ("submitted_ago", "tested_ago", "outlook"),
    [(5, 5, "never"), (20, 20, "unknown"), (20, 5, "waiting"), (3600, 3600, "waiting")],
)
def test_priority_excuses_a_time_limit_only_once_a_pass_has_come(submitted_ago, tested_ago, outlook):
    submitted, tested = (NOW - timedelta(seconds=ago) for ago in (submitted_ago, tested_ago))
    too_long = replace(job(minutes=60), submitted=submitted, evaluated=tested)
    assert explain(too_long, cluster(partition={"max_minutes": 30}))[0].outlook == outlook


def test_a_range_of_nodes_that_passes_only_at_its_low_end():
    [found] = explain(job(max_nodes=4), cluster({("MaxTRESPJ", "cpu"): Cap(2)}))
    assert found.outlook == "unknown"
    assert owners_command(found) == "scontrol update JobId=7 NumNodes=1-1"


@pytest.mark.parametrize(("version", "outlook"), [("22.05.8", "never"), ("23.02.7", "waiting")])
def test_allow_accounts_covers_the_accounts_below_from_23_02(version, outlook):
    partition = {"accounts": AccessList(frozenset({"science"}))}
    assert (
        explain(job(), cluster(partition=partition, config=CONFIG | {"SLURM_VERSION": version}))[0].outlook == outlook
    )


def test_limits_that_are_not_enforced():
    facts = cluster({("MaxTRESPJ", "cpu"): Cap(1)}, config=CONFIG | {"AccountingStorageEnforce": "associations"})
    assert explain(job(cpus=2, tasks=2), facts)[0].outlook == "waiting"


@pytest.mark.parametrize(("reason", "outlook"), [("BeginTime", "unknown"), ("PartitionTimeLimit", "never")])
def test_with_flags_unread_a_never_needs_slurms_agreement(reason, outlook):
    facts = cluster(partition={"max_minutes": 30}, flags_read=False, unread=(Unread("slurmdbd", "down"),))
    assert explain(job(reason=reason), facts)[0].outlook == outlook


def test_a_reason_that_outlasted_its_limit():
    [found] = explain(job(reason="QOSMaxCpuPerJobLimit"), cluster())
    assert found.outlook == "waiting"
    assert 'Slurm shows "QOSMaxCpuPerJobLimit", but that does not stop the job now' in found.detail


def test_a_reason_from_a_newer_slurm_is_shown_with_whatever_else_was_found():
    [alone] = explain(job(reason="QuantumFlux"), cluster())
    assert (alone.cause, alone.outlook) == ("job.unrecognised", "unknown")
    assert '"QuantumFlux"' in alone.summary
    both = explain(job(reason="QuantumFlux"), cluster(partition={"max_minutes": 30}))
    assert [found.cause for found in both] == ["job.partition-time-limit", "job.unrecognised"]


@pytest.mark.parametrize(("minutes", "outlook"), [(22 * 60, "waiting"), (24 * 60, "blocked")])
def test_daily_maintenance_leaves_a_gap_or_does_not(minutes, outlook):
    start, flags = NOW + timedelta(hours=2), frozenset({"MAINT", "DAILY"})
    daily = Reservation(name="m", start=start, end=start + timedelta(hours=1), hosts="c[1-8],g[1-2]", flags=flags)
    [found] = explain(job(minutes=minutes), cluster(reservations={"m": daily}))
    assert (found.cause, found.outlook) == ("job.maintenance", outlook)
    assert owners_command(found) == "scontrol update JobId=7 TimeLimit=01:58:00"


def test_a_partition_where_it_can_be_preempted_is_offered_last_and_says_so():
    facts = cluster(partition={"max_minutes": 30, "tier": 2}, config=CONFIG | {"PreemptType": "preempt/partition_prio"})
    partitions = facts.partitions | {"spare": Partition(name="spare", preempt_mode="REQUEUE")}
    [found] = explain(
        job(reason="PartitionTimeLimit", minutes=35),
        replace(facts, partitions=partitions, inventory=facts.inventory | {"spare": [CPU_NODES]}),
    )
    assert [step.command.split()[-1] for step in found.next_steps] == ["TimeLimit=00:30:00", "Partition=spare"]
    assert "it can be preempted there" in found.next_steps[1].text


def test_a_qos_that_costs_more_or_can_be_preempted_says_so():
    facts = cluster({("MaxWallPJ", ""): Cap(30)}, config=CONFIG | {"PreemptType": "preempt/qos"})
    facts.accounting.qoses["normal"] = replace(facts.qos("normal"), preempts=frozenset({"long"}))
    facts.accounting.qoses["long"] = Qos(name="long", usage_factor=2)
    facts.accounting.grants["alice", "lab", ""] = frozenset({"normal", "long"})
    [found] = explain(job(), facts)
    assert found.next_steps[0].text == "Move it to QOS long (it can be preempted there; it is charged 2 times as much)."


def test_all_of_a_nodes_memory_can_need_more_cpus_than_it_has():
    [found] = explain(job(memory_mb=0), cluster(groups=[CPU_NODES], partition={"max_memory_per_cpu_mb": 1000}))
    assert "it needs nodes with 64 CPUs" in found.summary
    assert "MaxMemPerCPU" in found.detail
    assert owners_command(found) == "scontrol update JobId=7 MinMemoryNode=32000"


def test_nodes_that_must_be_alike():
    groups = [replace(CPU_NODES, features=frozenset({"a"})), replace(GPU_NODES, features=frozenset({"b"}))]
    assert explain(job(nodes=9, features="a|b"), cluster(groups=groups))[0].outlook == "waiting"
    [found] = explain(job(nodes=9, features="[a|b]"), cluster(groups=groups))
    assert "it needs 9 nodes with the same one of [a|b]" in found.summary


@pytest.mark.parametrize(
    ("lists", "outlook"),
    [
        ({"users": AccessList(frozenset({"bob"}))}, "never"),
        ({"users": AccessList(denied=frozenset({"alice"}))}, "never"),
        ({"users": AccessList(denied=frozenset({"bob"}))}, "waiting"),
        ({"accounts": AccessList(frozenset({"science"}))}, "waiting"),
        ({"accounts": AccessList(frozenset({"arts"}))}, "never"),
    ],
)
def test_a_reservation_that_no_longer_admits_the_job(lists, outlook):
    team = Reservation(name="team", start=NOW, end=NOW + timedelta(days=1), hosts="c[1-8]", **lists)
    [found] = explain(job(reason="Reservation", reservation="team"), cluster(reservations={"team": team}))
    assert (found.cause, found.outlook) == ("job.reservation" if outlook == "never" else "job.resources", outlook)


def test_one_of_two_qos_is_enough():
    [found] = explain(job(qos="normal,long"), cluster({("MaxWallPJ", ""): Cap(30)}))
    assert found.outlook == "waiting"
    assert "It cannot use QOS normal: it asks for 1 hour" in found.detail


def test_a_range_of_nodes_reaches_beyond_those_that_it_names():
    [found] = explain(job(max_nodes=2, required="c1", memory_mb=250), cluster({("MaxTRESPJ", "mem"): Cap(400)}))
    assert found.outlook == "unknown"


def test_an_update_drops_a_listed_partition_that_would_make_scontrol_complain():
    facts = cluster(partition={"max_minutes": 30})
    partitions = facts.partitions | {"lean": Partition(name="lean", max_memory_mb=50, max_minutes=30)}
    facts = replace(facts, partitions=partitions, inventory=facts.inventory | {"lean": [CPU_NODES]})
    found = explain(job(reason="PartitionTimeLimit", partition="main,lean"), facts)[0]
    assert owners_command(found) == "scontrol update JobId=7 TimeLimit=00:30:00 Partition=main"


def test_a_deadline_that_cannot_be_met():
    [found] = explain(replace(job(), deadline=NOW + timedelta(minutes=30)), cluster())
    assert (found.cause, found.outlook) == ("job.deadline", "never")


def test_a_circle_of_dependencies_ends():
    jobs = [job(1, "Dependency", "afterok:2(unfulfilled)"), job(2, "Dependency", "afterok:1(unfulfilled)")]
    assert [diagnosis.first.outlook for diagnosis in Judge(cluster(), jobs).diagnoses(jobs)] == ["unknown", "unknown"]


@pytest.mark.parametrize("dependency", ["afterok:{previous}(unfulfilled)", "singleton(unfulfilled)"])
def test_a_long_chain_is_judged_once_per_request_and_told_once(dependency, monkeypatch):
    calls = []
    monkeypatch.setattr(judge, "RULES", (*judge.RULES, lambda place: calls.append(place) or ()))
    root = replace(job(1, "JobHeldUser"), priority=0)
    jobs = [root, *(job(n, "Dependency", dependency.format(previous=n - 1)) for n in range(2, 1501))]
    report = summarise(jobs, Judge(cluster(), jobs), "alice", UNRESTRICTED)
    assert report.headline == "alice has 1,500 pending jobs: 1,500 blocked."
    assert len(report.findings) <= 3
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("expression", "matches"),
    [("", True), ("a&b", True), ("a,c", False), ("c|b", True), ("a|c&d", False), ("a&(c|b)", True), ("[c|d]", False)],
)
def test_features(expression, matches):
    assert features.matches(expression, frozenset("ab")) is matches


@pytest.mark.parametrize(
    ("line", "minutes"),
    [
        ("sbatch -t 90 x.sh", 90),
        ("sbatch -t1:30:00 x.sh", 90),
        ("sbatch --time=2-12 x.sh", 3600),
        ("sbatch --time 5:30 x.sh", 6),
        ("sbatch --time-min=5 x.sh", None),
        ("sbatch x.sh -t 4", None),
    ],
)
def test_the_time_limit_on_a_submit_line(line, minutes):
    assert submitted_minutes(line) == minutes


def test_units():
    assert units.tres("cpu=4,mem=1.5G,gres/gpu:a100=2") == {"cpu": 4, "mem": 1536, "gres/gpu:a100": 2}
    assert units.clock(units.minutes("2-03:04:00")) == "2-03:04:00"
    assert units.minutes("UNLIMITED") == units.UNLIMITED


TWO_TYPES = (Gres("gpu:a100", 2, "node"), Gres("gpu:v100", 1, "node"))
TWO_TYPE_NODES = replace(GPU_NODES, gres={"gpu": 4, "gpu:a100": 2, "gpu:v100": 2})


def test_every_gres_is_quoted():
    [found] = explain(job(gres=TWO_TYPES), cluster(groups=[TWO_TYPE_NODES]))
    assert "TresPerNode=gpu:a100:2,gpu:v100:1" in found.evidence[1].text


def test_gpus_of_two_types_add_up_towards_a_limit():
    [found] = explain(job(gres=TWO_TYPES), cluster({("MaxTRESPJ", "gres/gpu"): Cap(2)}, [TWO_TYPE_NODES]))
    assert found.outlook == "never"
    assert "it asks for 3 GPUs" in found.summary


def test_a_gres_whose_name_begins_with_gpu_is_no_gpu():
    facts = cluster(groups=[replace(GPU_NODES, gres={"gpu": 4, "gpumem": 80_000})])
    asked = job(gres=(Gres("gpu", 1, "node"), Gres("gpumem", 20_000, "node")), cpus_per_gpu=4)
    assert explain(asked, facts)[0].outlook == "waiting"


def test_only_the_feature_that_it_asks_for_is_named_and_switched_on():
    nodes = replace(GPU_NODES, features=frozenset({"ib"}), inactive_features=frozenset({"avx", "avx512"}))
    [found] = explain(job(features="avx512"), cluster(groups=[nodes]))
    assert "avx " not in found.summary
    assert any((step.command or "").endswith(" ActiveFeatures=avx512,ib") for step in found.next_steps)


@pytest.mark.parametrize(("state", "ends"), [("RUNNING", True), ("SUSPENDED", False), ("COMPLETING", False)])
def test_a_job_that_it_depends_on_is_not_always_running(state, ends):
    parent = replace(job(6), state=state, end=NOW + timedelta(hours=1))
    [found] = explain(job(reason="Dependency", dependency="afterok:6(unfulfilled)"), cluster(), parent)
    assert found.summary.endswith(f"and that is {state.lower()}.")
    assert ("time limit runs out" in found.detail) == ends
