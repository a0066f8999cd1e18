# ruff: noqa: E501
"""Situations of an ordinary busy site, each with the answer that was written down before drainbot first saw it."""

import re
from typing import NamedTuple

import pytest

pytestmark = pytest.mark.long

FULL = "run filler bob -N6 --exclusive -t 240"
QUEUE = "job.priority|job.resources"


class Situation(NamedTuple):
    name: str
    scene: str
    outlook: str
    cause: str  # a pattern
    says: str  # a pattern for the summary and the detail, with {name} for a job's id
    undo: str = "true"


def qos(name, limits, users="alice,bob"):
    return f"sacctmgr -Qi add qos {name} {limits}; sacctmgr -Qi modify user {users} set qos+={name}; await 'as alice sbatch --test-only -q {name} -t1 --wrap true 2>/dev/null'"


SITUATIONS = [
    Situation("memory_is_held_and_cpus_are_free", "run hog bob -w node01 --mem=950 -t 90; submit job alice -w node01 --mem=200", "waiting", QUEUE, r"200 MiB of memory.*job {hog} \(950 MiB"),
    Situation("exclusive_behind_small_jobs", "run a bob -w node01 -t 30; run b bob -w node01 -t 300; submit job alice -w node01 --exclusive", "waiting", QUEUE, r"whole node.*job {a} .*job {b} "),
    Situation("a_draining_gpu_node_still_runs_jobs", "run a bob -w node04 --gres=gpu:1 -t 60; scontrol update NodeName=node04 State=DRAIN Reason='Xid 79'; submit job alice -p gpu --gres=gpu:1", "blocked", "job.nodes-unavailable", r"node04.*Xid 79"),
    Situation("one_node_is_down_and_the_rest_are_full", "scontrol update NodeName=node06 State=DOWN Reason=PSU; run a bob -N5 --exclusive -t 60; submit job alice", "waiting", QUEUE, r"job {a} .*node06.*would start the job now"),
    Situation("a_suspended_job_keeps_its_memory", "run a bob -w node01 --mem=900 -t 60; scontrol suspend $a; submit job alice -w node01 --mem=500", "waiting", QUEUE, r"job {a} .*suspended"),
    Situation("an_operator_extended_the_holder", "run a bob -w node01 -n2 -t 30; submit job alice -w node01; planned $job; scontrol update JobId=$a TimeLimit=UNLIMITED", "waiting", QUEUE, r"no estimate is possible.*job {a} "),
    Situation("another_job_was_pushed_to_the_top", f"{FULL}; submit job alice; submit vip bob; scontrol update JobId=$vip Priority=999999; planned $vip", "waiting", "job.priority", r"job {vip}.*set by hand"),
    Situation("a_higher_tier_takes_the_same_nodes", "run a bob -p urgent -N6 --exclusive -t 60; submit job alice; submit b bob -p urgent -N6 --exclusive -t 60; planned $b", "waiting", "job.priority", r"First in line for its nodes is bob's job {b}"),
    Situation("scavenger_behind_an_urgent_array", "run a bob -p urgent -a 1-20 -c2 -t 45; await '[ $(squeue -aht R | wc -l) = 6 ]'; planned $a; submit job alice", "waiting", "job.priority", r"job {a}_"),
    Situation("maintenance_is_under_way_on_half", "run a bob -w node0[4-6] -N3 --exclusive -t 600; scontrol create ReservationName=rack1 StartTime=now Duration=60 Nodes=node0[1-3] Users=root Flags=MAINT; submit job alice", "waiting", "job.maintenance", r"maintenance rack1"),
    Situation("maintenance_overran_and_was_left_open", "scontrol create ReservationName=fs StartTime=now Duration=UNLIMITED Nodes=ALL Users=root Flags=MAINT; submit job alice", "blocked", "job.maintenance", r"maintenance fs"),
    Situation("nodes_stayed_drained_after_maintenance", "scontrol update NodeName=node0[1-6] State=DRAIN Reason='kernel update'; submit job alice", "blocked", "job.nodes-unavailable", r"node\[01-06\].*kernel update"),
    Situation("a_deadline_inside_maintenance", "scontrol create ReservationName=m StartTime=now+30minutes Duration=240 Nodes=ALL Users=root Flags=MAINT; submit job alice -t 60 --deadline=now+3hours", "never", "job.deadline", r"deadline.*maintenance m"),
    Situation("a_deadline_behind_a_dependency", "run a alice -t 300; submit job alice -d afterok:$a -t 30 --deadline=now+2hours", "never", "job.deadline", r"miss its deadline.*job {a}"),
    Situation("a_course_reservation_is_full", "scontrol create ReservationName=course StartTime=now Duration=600 Nodes=node05 Users=alice,bob; run a bob --reservation=course -n2 -t 50; submit job alice --reservation=course", "waiting", f"{QUEUE}|job.reservation", r"job {a} .*reservation course"),
    Situation("licences_are_held_and_nodes_are_full", "run a bob -L matlab:2 -t 500; run b bob -N5 -x node01 --exclusive -t 60; submit job alice -L matlab", "waiting", "job.licenses", r"job {a} \(2 matlab licences"),
    Situation("a_limit_was_lowered_under_running_jobs", qos("shrunk", "MaxTRESPerUser=cpu=6") + "; run a alice -q shrunk -n2 -t 20; run b alice -q shrunk -n2 -t 200; sacctmgr -Qi modify qos shrunk set MaxTRESPerUser=cpu=2; await 'scontrol show assoc_mgr flags=qos qos=shrunk | grep -q MaxTRESPU=cpu=2'; submit job alice -q shrunk -t 10 --deadline=now+2hours", "never", "job.deadline", r"job {b} "),
    Situation("a_node_waits_to_reboot_after_its_job", "run a bob -w node04 -t 60; scontrol reboot ASAP nextstate=RESUME reason=firmware node04; submit job alice -p gpu", "waiting", "job.nodes-unavailable", r"node04.*reboot.*job {a} ", "scontrol cancel_reboot node04"),
    Situation("a_full_node_waits_to_reboot", "run a bob -w node04 -n2 -t 60; scontrol reboot ASAP nextstate=RESUME node04; submit job alice -p gpu", "waiting", QUEUE, r"job {a} .*node04 must also reboot", "scontrol cancel_reboot node04"),
    Situation("the_parent_was_requeued_and_held", "run a alice; submit job alice -d afterok:$a; scontrol requeuehold $a; await \"squeue -hj $a -o %t | grep -qv CG\"; scontrol update JobId=$a AdminComment=OPS-1", "blocked", "job.dependency", r"job {a}.*requeued and held"),
    Situation("one_of_two_partitions_is_closed_and_the_other_full", "scontrol update PartitionName=gpu State=DOWN; run a bob -w node0[1-2] -N2 --exclusive -t 100; submit job alice -p gpu,short -t 10", "waiting", QUEUE, r"job {a} .*cannot use partition gpu", "scontrol update PartitionName=gpu State=UP"),
]  # fmt: skip


@pytest.fixture(scope="module", autouse=True)
def _may_reboot(six_nodes):
    six_nodes.run("ctl", "echo RebootProgram=/bin/true >>/etc/slurm/slurm.conf; systemctl restart slurmctld")
    six_nodes.wait_for("ctl", "[ $(sinfo -hp batch -o %t) = idle ]")


@pytest.mark.parametrize("situation", SITUATIONS, ids=lambda situation: situation.name)
async def test_the_answer_is_the_one_written_down(site, situation):
    try:
        site.stage(f'{situation.scene}; await "squeue -ahj $job -o %r | grep -qv None"')
        findings = (await site.report()).findings
    finally:
        site.stage(situation.undo)
    first, text = findings[0], " ".join(f"{finding.summary} {finding.detail}" for finding in findings)
    assert first.outlook == situation.outlook, text
    assert re.fullmatch(situation.cause, first.cause), text
    assert re.search(situation.says.format(**site.ids), text), text
