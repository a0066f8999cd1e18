"""A job is called waiting only for something that is named, and each command that is offered does what it says."""

import re
from datetime import datetime

import pytest

from diagnostics.words import MOMENT

long = pytest.mark.long


def verdict(finding):
    return finding.outlook, finding.cause


def time_in(text):
    return datetime.fromisoformat(MOMENT.search(text)[0])


def end_of(site, name):
    seconds = site.cluster.run("ctl", f"SLURM_TIME_FORMAT=%s squeue -ahj {site.ids[name]} -o %e")
    return datetime.fromtimestamp(int(seconds)).astimezone()


async def test_most_of_its_nodes_are_out(site):
    site.stage("""scontrol update NodeName=node0[2-5] State=DRAIN Reason=PSU
        run holder bob -w node01,node06 -N2 --exclusive -t 8:00:00; submit job bob""")
    found = await site.ask()
    assert verdict(found) == ("waiting", "job.nodes-unavailable")
    assert "4 of the 6 nodes that it can use are out of service" in found.summary
    assert "Returning any one of them would start the job now." in found.detail
    assert found.diagnose == ("node02", "node03", "node04", "node05")
    site.stage("scontrol update NodeName=node03 State=RESUME")
    site.starts()


async def test_idle_gpus_whose_cores_are_held(site):
    site.stage("run holder bob -w node04 -n2 -t 120; submit job alice -p gpu --gres=gpu:1")
    found = await site.ask()
    assert verdict(found) == ("waiting", "job.resources")
    assert "it needs 1 CPU beside the free GPUs" in found.summary
    assert f"bob's job {site.ids['holder']} (2 CPUs on node04)" in found.detail
    assert time_in(found.summary) == time_in(found.detail) == end_of(site, "holder")


@long
async def test_only_the_jobs_that_must_end_are_named(site):
    site.stage("""run soon bob -w node04 --gres=gpu:1 -t 60; run later bob -w node04 --gres=gpu:1 -t 120
        run elsewhere bob -w node01 -t 30; submit job alice --gres=gpu:1; submit second alice --gres=gpu:2""")
    first, second = await site.ask(), await site.ask("second")
    assert re.findall(r"bob's job (\d+) \(1 ", first.detail) == [site.ids["soon"]]
    assert re.findall(r"bob's job (\d+) \(1 ", second.detail) == [site.ids["soon"], site.ids["later"]]
    assert verdict(second) == ("waiting", "job.priority")


@long
async def test_free_nodes_are_kept_for_a_job_ahead(site):
    site.stage("""run holder bob -w node01 -n2 -t 60; submit wide bob -N6 --exclusive -t 120; planned $wide
        submit job alice -t 90; shows $job Priority""")
    found = await site.ask()
    assert verdict(found) == ("waiting", "job.priority")
    assert f"First in line for its nodes is bob's job {site.ids['wide']}, planned for" in found.detail


@pytest.mark.parametrize(
    "parts",
    [
        "-p gpu --gres=gpu:2 : -p gpu --gres=gpu:2",
        pytest.param("-p gpu --gres=gpu:1 : -p gpu --gres=gpu:1", marks=long),
        pytest.param("-N4 --exclusive : -N3 --exclusive", marks=long),
    ],
)
async def test_parts_that_cannot_fit_together_and_a_job_behind_them(site, parts):
    site.stage(f"submit job alice {parts}; planned $job; submit behind bob -w node04 -t 60; planned $behind")
    found, behind = await site.ask(), await site.ask("behind")
    assert verdict(found) == ("never", "job.bad-constraints")
    assert "its parts cannot fit together" in found.summary
    assert verdict(behind) == ("blocked", "job.priority")
    assert f"for alice's job {site.ids['job']}, which is ahead of it and cannot start" in behind.summary
    site.take(behind.next_steps[0])
    site.starts("behind")
    site.take(next(step for step in found.next_steps if step.command))


@long
async def test_parts_that_fit_together_wait_for_what_one_of_them_needs(site):
    site.stage("run holder bob -w node04 -n2 -t 60; submit job alice -n1 : -p gpu -n1; planned $job")
    found = await site.ask()
    assert found.outlook == "waiting"
    assert f"bob's job {site.ids['holder']}" in found.detail


async def test_a_deadline_behind_a_longer_job(site):
    site.stage("run holder bob -w node01 -n2 -t 120; submit job alice -w node01 -t 30 --deadline=now+1hour")
    found = await site.ask()
    assert verdict(found) == ("never", "job.deadline")
    assert "it will miss its deadline" in found.summary
    assert f"bob's job {site.ids['holder']}" in found.detail
    site.take(found.next_steps[0])
    assert (await site.ask()).outlook == "waiting"


async def test_maintenance_that_it_would_meet_after_its_wait(site):
    site.stage("""run holder bob -w node01 -n2 -t 120
        scontrol create ReservationName=patch StartTime=now+3hours Duration=60 Nodes=ALL Users=root Flags=MAINT
        submit job alice -w node01 -t 90; planned $job""")
    found = await site.ask()
    assert verdict(found) == ("waiting", "job.maintenance")
    assert "would run into maintenance patch" in found.summary
    assert re.search("would fit before it is (59 minutes|1 hour)", found.detail)
    site.take(found.next_steps[-1])
    shortened = await site.ask()
    assert verdict(shortened) == ("waiting", "job.resources")
    assert time_in(shortened.summary) == end_of(site, "holder")


async def test_a_priority_set_by_hand(site):
    site.stage("""run holder bob -w node01 -n2 -t 60; submit job alice -w node01; submit other bob -w node01
        scontrol update JobId=$job Priority=1; planned $other""")
    found = await site.ask()
    assert "its priority was set by hand, to 1," in found.summary
    assert "fair share" not in found.detail
    site.take(found.next_steps[0])
    reset = await site.ask()
    assert "by hand" not in reset.summary + reset.detail


@long
async def test_a_job_that_was_preempted(site):
    site.stage("""run job alice -w node01 -n2 --requeue; run holder bob -p urgent -w node01 -n2 -t 60
        shows $job BeginTime; await "sacct -nDXj $job -o State%20 | grep -q PENDING" """)
    found = await site.ask()
    assert found.summary.startswith(f"Job {site.ids['job']} was preempted, and is waiting: it needs 2 CPUs")
    assert f"bob's job {site.ids['holder']}" in found.detail
    assert found.next_steps == ()


@long
async def test_a_job_that_lost_its_node(site):
    site.stage("""run job alice -x node0[2-6] --requeue
        scontrol update NodeName=node01 State=DOWN Reason=PSU; await "squeue -hj $job -o %t | grep -qx PD"
        as alice scontrol update JobId=$job ExcNodeList=; await "sacct -nDXj $job -o State%20 | grep -q NODE_FAIL" """)
    found = await site.ask()
    assert verdict(found) == ("waiting", "job.begin-time")
    assert "lost a node, and is waiting: there is room for it" in found.summary
    assert "Its last run, on node01, ended as NODE_FAIL" in found.detail
    assert (found.next_steps, found.diagnose) == ((), ("node01",))


async def test_no_contiguous_set_is_in_service(site):
    site.stage("""scontrol update NodeName=node05 State=DRAIN Reason=fan
        submit job alice -N3 --contiguous -x node02,node06""")
    found = await site.ask()
    assert verdict(found) == ("blocked", "job.nodes-unavailable")
    assert "it needs contiguous nodes, and no such set is in service while node05 is out" in found.summary
    site.take(found.next_steps[0])
    site.starts()


async def test_behind_a_job_with_no_time_limit(site):
    site.stage("run holder bob -p forever -n2; submit job alice -w node01")
    found = await site.ask()
    assert found.outlook == "waiting"
    assert "no estimate is possible" in found.summary
    assert f"bob's job {site.ids['holder']} (2 CPUs on node01), with no time limit" in found.detail
    assert not MOMENT.search(found.summary + found.detail)


@long
async def test_a_feature_that_is_no_longer_active(site):
    site.stage("""run holder bob -w node01 -n2; submit job alice -C fast
        scontrol update NodeName=node01 ActiveFeatures=quiet; shows $job BadConstraints; scancel $holder""")
    found = await site.ask()
    assert verdict(found) == ("blocked", "job.bad-constraints")
    assert "the feature fast is not active on node01" in found.summary
    site.take(found.next_steps[0])
    site.starts()


async def test_the_comment_on_a_held_job(site):
    site.stage(
        "submit job alice -H; scontrol hold $job; scontrol update JobId=$job AdminComment='fills /scratch, OPS-9'"
    )
    assert 'comment on it reads "fills /scratch, OPS-9"' in (await site.ask()).detail


async def test_a_fix_that_changes_the_job_says_so_and_does_not_lead(site):
    site.stage("submit job alice -t 2-0")
    exempt, shorten = (await site.ask()).next_steps
    assert shorten.text == "Lower its time limit to 1 day. This changes the job, which asked for 2 days."
    site.take(exempt)
    site.starts()


@long
async def test_a_minimum_of_nodes_is_met_by_asking_for_more(site):
    site.stage("""sacctmgr -Qi add qos wide MinTRESPerJob=node=2
        sacctmgr -Qi modify user alice set qos=wide defaultqos=wide
        await 'submit job alice -q wide'; shows $job QOSMinNode""")
    found = await site.ask()
    site.stage("sacctmgr -Qi modify user alice set qos=normal,wide defaultqos=normal")
    assert verdict(found) == ("never", "job.qos-limit")
    assert "on 2 nodes" in found.next_steps[0].text
    site.take(found.next_steps[0])
    site.starts()


@long
async def test_a_job_that_an_administrator_enlarged_is_not_called_never(site):
    site.stage(r"""sacctmgr -Qi add qos one MaxTRESPerJob=cpu=1; sacctmgr -Qi modify user bob set qos+=one
        run holder alice -w node01 -n2; printf '#!/bin/sh\n#SBATCH -q one -w node01 -n1\nsleep 3000\n' >/tmp/job.sh
        await 'job=$(as bob sbatch --parsable -o /dev/null /tmp/job.sh)'; echo job $job; planned $job
        scontrol update JobId=$job NumTasks=2 NumCPUs=2""")
    found = await site.ask()
    assert found.outlook == "unknown"
    assert "administrator" in found.detail
    site.stage("scancel $holder")
    site.starts()


@long
async def test_sbatch_lines_tell_an_enlarged_job_from_one_submitted_too_large(site):
    """Behind a job with no time limit, backfill plans neither, and so gives no sign."""
    site.stage(r"""sacctmgr -Qi add qos small MaxTRESPerJob=cpu=1; sacctmgr -Qi modify user bob set qos+=small
        run holder alice -N6 --exclusive; scontrol update JobId=$holder TimeLimit=UNLIMITED
        submit first alice -N6 --exclusive; shows $first Resources
        for n in 1 2; do printf '#!/bin/sh\n#SBATCH -q small -n %s # tasks\nsleep 3000\n' $n >/tmp/$n.sh; done
        await 'job=$(as bob sbatch --parsable --nice -o /dev/null /tmp/1.sh)'; echo job $job
        large=$(as bob sbatch --parsable --nice -o /dev/null /tmp/2.sh); echo large $large
        scontrol update JobId=$job NumTasks=2 NumCPUs=2; await "sacct -Xnj $large -o SubmitLine | grep sbatch >&2" """)
    assert (await site.ask()).outlook == "unknown"  # also to an account that may not read the script
    site.cluster.grant_admin()
    try:
        large, found = await site.ask("large"), await site.ask()
    finally:
        site.stage("sacctmgr -Qi modify user oncall set AdminLevel=None")
    assert (large.outlook, found.outlook) == ("never", "unknown")
    assert "more than it was submitted with" in found.detail
    site.stage("scancel $holder $first")
    site.starts()


@long
async def test_with_nothing_to_wait_for_it_does_not_say_waiting(site):
    """An MCS label or a plugin can keep a job from idle nodes. A scheduler that has stopped looks the same."""
    site.stage("""run holder bob -w node01 -n2; submit job alice -w node01; shows $job Resources
        cp /etc/slurm/slurm.conf /tmp/slurm.conf
        sed -i 's/^SchedulerParameters=.*/SchedulerParameters=sched_interval=-1,bf_interval=-1/' /etc/slurm/slurm.conf
        systemctl restart slurmctld; await "scancel $holder"; await "sinfo -hn node01 -o %t | grep -qx idle" """)
    try:
        found = await site.ask()
    finally:
        site.stage("cp /tmp/slurm.conf /etc/slurm/slurm.conf; systemctl restart slurmctld; await 'sinfo >/dev/null'")
    assert found.outlook == "unknown"
    assert "drainbot found nothing that holds it" in found.summary


@long
async def test_parts_whose_licences_add_up_to_more_than_there_are(site, slurm_version):
    """22.05 tests each part by itself, and starts the job. Later versions refuse it."""
    site.stage("run holder bob -N6 --exclusive; submit job alice -L matlab:2 : -L matlab:1 || true")
    assert ("job" in site.ids) == (slurm_version == "22.05")
    if "job" in site.ids:
        assert (await site.ask()).outlook == "waiting"
        site.stage("scancel $holder")
        site.starts()


@long
async def test_a_licence_with_a_line_for_each_layer(site, slurm_version):
    if slurm_version < "25.05":
        pytest.skip("hierarchical resources came with Slurm 25.05")
    layers = "[{nodes: ['node[01-04]'], count: 8}, {nodes: ['node[05-06]'], count: 2}]"
    site.cluster.write("ctl", "/etc/slurm/resources.yaml", f"- {{resource: flat, mode: MODE_1, layers: {layers}}}\n")
    site.stage("""systemctl restart slurmctld; await '[ $(scontrol -o show licenses | grep -c =flat) = 2 ]'
        run holder bob -N6 --exclusive; submit job alice -L flat:5""")
    assert (await site.ask()).outlook == "waiting"
    site.stage("scancel $holder")
    site.starts()


@long
@pytest.mark.parametrize("shape", ["-N2 -n4", "-N2 --ntasks-per-node=2"])
async def test_the_fix_works_where_slurm_adds_cpus_for_memory(site, shape):
    site.stage(f"""scontrol show partition lean >/dev/null || {{
          sacctmgr -Qi add qos three MaxTRESPerJob=cpu=3
          await 'scontrol create PartitionName=lean Nodes=node[01-04] DefaultTime=10 MaxMemPerCPU=400 QOS=three'; }}
        submit job alice -p lean --mem=700 {shape}; shows $job 'QOS|Config|Constraints'""")
    found = await site.ask()
    assert found.outlook == "never"
    site.take([step for step in found.next_steps if step.run_as == "alice"][-1])
    site.starts()
