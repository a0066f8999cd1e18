"""Each action on real Slurm, through the real approvals, executor and ledger."""

import asyncio
import gzip
from datetime import timedelta
from pathlib import Path
from unittest.mock import ANY

import pytest

from bot.approvals.requests import open_requests
from bot.ledger.recovery import restore
from bot.ledger.store import Query
from diagnostics.actions import Result
from diagnostics.errors import CannotAnswer
from diagnostics.slurm.actions import ACTIONS
from tests.bot.ledger.servers import ledger, shared_redis  # noqa: F401
from tests.live.approvals.oncall import ALICE, Oncall, everywhere, update, wait_until_idle

CONF = "/etc/slurm/slurm.conf"
SUDOERS = "".join(f"oncall ALL=(root) NOPASSWD: {line}\n" for action in ACTIONS.values() for line in action.sudo)


@pytest.fixture(scope="module")
def granted(cluster):
    cluster.grant_admin()
    cluster.write("ctl", "/home/restarts", SUDOERS)
    if not cluster.gated:
        everywhere(cluster, "install -m 440 /home/restarts /etc/sudoers.d/drainbot")
    cluster.run("ctl", f"cp {CONF} /home/slurm.conf")
    return cluster


@pytest.fixture
async def oncall(granted, ledger):  # noqa: F811
    wait_until_idle(granted)
    oncall = Oncall(granted, ledger)
    yield oncall
    await oncall.cluster.close()


@pytest.fixture
def edits(cluster):
    """For a test that edits slurm.conf."""
    yield
    everywhere(cluster, f"install -m 644 /home/slurm.conf {CONF}")


async def test_check_says_which_actions_would_be_allowed_and_changes_nothing(cluster, oncall):
    def looks():
        runs = cluster.run("node01", "systemctl show -p InvocationID slurmd munge")
        return runs, cluster.run("ctl", "sinfo; sdiag | grep -E 'UPDATE_|RECONF|REBOOT'; true")

    before, checks = looks(), await oncall.checks()
    assert list(checks) == list(ACTIONS)
    assert [name for name, check in checks.items() if not check.passed] == ["reboot"]
    assert "no RebootProgram" in checks["reboot"].text
    assert looks() == before


async def test_check_names_the_missing_right(cluster, oncall):
    level = "scontrol show assoc_mgr flags=users users=oncall | grep AdminLevel=Operator"
    cluster.run("ctl", "sacctmgr -i modify user oncall set AdminLevel=Operator")
    cluster.wait_for("ctl", level)
    # A rule that wants a password is of no use, even beside one that does not.
    cluster.run("node01", "mv /etc/sudoers.d/drainbot /root")
    cluster.write("node01", "/etc/sudoers.d/other", "oncall ALL=(root) ALL\noncall ALL=(root) NOPASSWD: /bin/true\n")
    try:
        checks = await oncall.checks()
        assert [name for name, check in checks.items() if check.passed] == ["release"]
        assert checks["drain"].fix == "sacctmgr modify user oncall set AdminLevel=Admin"
        assert "sudoers" in checks["restart-munged"].fix
        assert "Invalid user id" in (await oncall.approve(await oncall.ask("drain", "node01")))["node01"]
        [ending] = (await oncall.approve(await oncall.ask("restart-munged", "node01"))).values()
        assert ending.startswith("failed: the command failed (sudo: a password is required")
    finally:
        cluster.run("node01", "mv /root/drainbot /etc/sudoers.d; rm /etc/sudoers.d/other")
        cluster.grant_admin()


@pytest.mark.parametrize(
    "note", ['"bay 3" it\'s State=IDLE $(touch /home/oncall/x) `id` \\n 디스크 "x"', "-n Weight=9"]
)
async def test_a_drain_keeps_its_note_as_text(cluster, oncall, note):
    assert await oncall.do("drain", "node02", note) == {"node02": f"done: drained: {note}"}
    node = await oncall.node("node02")
    assert (node.reason, node.reason_by) == (note, "oncall")

    request = await oncall.ask("drain", "node03", note)
    cluster.run("ctl", request.proposal.commands["node03"], user="oncall")
    assert (await oncall.node("node03")).reason == note


async def test_a_drain_replaces_only_slurms_own_reason(cluster, oncall):
    update(cluster, "NodeName=node01 State=DRAIN Reason='PSU swap'")
    update(cluster, "NodeName=node02 State=DOWN Reason='Not responding, ask kim'")
    update(cluster, "NodeName=node03 State=DOWN Reason='Not responding'")
    assert '"PSU swap" by root' in await oncall.refusal("drain", "node01")
    assert "would overwrite its reason" in await oncall.refusal("drain", "node02")
    request = await oncall.ask("drain", "node[03-04]")
    update(cluster, "NodeName=node04 State=DRAIN Reason=meanwhile")
    endings = await oncall.approve(request)
    assert endings["node03"] == "done: drained: OPS-42"
    assert endings["node04"].startswith("skipped: it is already drained")


@pytest.mark.parametrize("action", ["resume", "drain", "reboot", "restart-slurmd"])
async def test_only_a_listed_node_is_accepted(oncall, action):
    assert "no node named ALL" in await oncall.refusal(action, "ALL")
    assert "not a node name" in await oncall.refusal(action, "node01;id")


async def test_a_resume_is_done_once_the_node_answers(cluster, oncall):
    assert "nothing to resume" in await oncall.refusal("resume", "node01")
    update(cluster, "NodeName=node01 State=DRAIN Reason=fan")
    assert await oncall.do("resume", "node01") == {"node01": "done: back in service (idle)"}


async def test_a_node_that_looks_idle_with_a_munge_fault_is_not_back(cluster, oncall):
    [target] = await ACTIONS["resume"].precheck(oncall.link, "node02")
    cluster.break_("munge-key", "node02")
    try:
        [seen] = (await ACTIONS["resume"].verify(oncall.link, [target])).values()
    finally:
        cluster.mend("munge-key", "node02")
    assert seen.result is Result.PENDING
    assert "do not get through" in seen.text or "not responding" in seen.text


@pytest.mark.parametrize(("daemon", "unit"), [("slurmd", "slurmd"), ("munged", "munge")])
async def test_a_restart_of_a_running_or_a_failed_unit(cluster, oncall, daemon, unit):
    pid = f"systemctl show -p MainPID {unit}"
    before = cluster.run("node01", pid)
    # Past its start limit, systemd refuses a plain restart.
    limit = "[Unit]\nStartLimitBurst=1\nStartLimitIntervalSec=1h\n"
    cluster.run("node03", f"mkdir -p /run/systemd/system/{unit}.service.d")
    cluster.write("node03", f"/run/systemd/system/{unit}.service.d/limit.conf", limit)
    cluster.run("node03", "systemctl daemon-reload")
    cluster.wait_for("node03", f"systemctl restart {unit}; systemctl is-failed {unit}")
    endings = await oncall.do(f"restart-{daemon}", "node[01,03]")
    cluster.run("node03", f"rm -r /run/systemd/system/{unit}.service.d; systemctl daemon-reload")
    assert [ending.partition(";")[0] for ending in endings.values()] == [f"done: {daemon} was restarted"] * 2
    assert cluster.run("node01", pid) != before


async def test_a_restart_that_does_not_help_has_failed(cluster, oncall):
    cluster.break_("munge-log-owner", "node04")
    try:
        [ending] = (await oncall.approve(await oncall.ask("restart-munged", "node04"))).values()
    finally:
        cluster.mend("munge-log-owner", "node04")
    assert ending.startswith("failed")
    assert "munged is failed" in ending


async def test_a_restart_is_refused_or_skipped(cluster, oncall):
    cluster.run("node02", "systemctl mask --runtime slurmd")
    cluster.run("node03", "systemctl stop ssh ssh.socket; true")
    try:
        assert "slurmd is masked" in await oncall.refusal("restart-slurmd", "node02")
        assert "node03 refuses SSH" in await oncall.refusal("restart-slurmd", "node03")
    finally:
        cluster.run("node02", "systemctl unmask --runtime slurmd")
        cluster.run("node03", "systemctl start ssh")
    request = await oncall.ask("restart-munged", "node01")
    cluster.run("node01", "systemctl restart munge")
    assert (await oncall.approve(request))["node01"].startswith("skipped: it has changed")


async def test_a_reason_that_changes_only_in_its_secret_voids_the_request(cluster, oncall):
    update(cluster, "NodeName=node01 State=DRAIN Reason='BMC reset, password=Zx9fK2mQ7vLp'")
    request = await oncall.ask("resume", "node01")
    update(cluster, "NodeName=node01 State=DRAIN Reason='BMC reset, password=Qq7rT5yU1iOp'")
    assert (await oncall.approve(request))["node01"].startswith("skipped: its reason changed")
    assert (await oncall.approve(await oncall.ask("resume", "node01")))["node01"].startswith("done")
    stored = "".join(entry.line for entry in await oncall.ledger.entries(Query()))
    assert ("Zx9f" in stored, "Qq7r" in stored) == (False, False)


async def test_requests_that_waited_through_an_upgrade_are_carried_out(cluster, oncall, tmp_path):
    """The first release made the export, on this sandbox. It must never be made anew."""
    update(cluster, "NodeName=node01 State=DRAIN Reason='BMC reset, password=Zx9fK2mQ7vLp'")
    update(cluster, "NodeName=node02 State=DRAIN Reason='PSU swap'")
    (tmp_path / "f").write_bytes(
        gzip.decompress((Path(__file__).parent / "approvals/waiting-format-1.jsonl.gz").read_bytes())
    )
    await restore(oncall.ledger, tmp_path / "f")
    waiting = await open_requests(oncall.ledger)
    oncall.ledger.now = lambda: waiting[0].made.at + timedelta(minutes=5)
    assert [await oncall.approve(request) for request in waiting] == [
        {"node01": "done: back in service (idle)", "node02": ANY},
        {"node03": "done: drained: bad DIMM"},
    ]
    assert (await oncall.node("node02")).reason == "PSU swap"  # that release pinned it after the request
    await oncall.approvals.pins.unpin(ALICE, oncall.cluster, "node02")


@pytest.mark.long
async def test_a_hundred_jobs_are_released_under_slurms_rate_limit(cluster, oncall, edits):
    """Before 23.02 there is no such limit, and the setting is ignored."""
    submit = "for n in $(seq 100); do sbatch --parsable -H --begin=now+1day -o /dev/null --wrap true; done"
    jobs = cluster.run("ctl", submit, "alice").split()
    everywhere(cluster, f"sed -i '/^SlurmctldParameters=/d' {CONF}; echo SlurmctldParameters=rl_enable >>{CONF}")
    cluster.run("ctl", "systemctl restart slurmctld")
    cluster.wait_for("ctl", "scontrol show config | grep rl_enable")
    try:
        endings = await oncall.approve(await oncall.ask("release", " ".join(f"#{job}" for job in jobs)))
    finally:
        cluster.run("ctl", f"scancel -u alice; cp /home/slurm.conf {CONF}; systemctl restart slurmctld")
    assert endings == dict.fromkeys(jobs, "done: no longer held (pending)")


async def test_a_release_of_jobs_tasks_and_components(cluster, oncall):
    later = "--hold --begin=now+1day"
    plain, array = cluster.sbatch(later), cluster.sbatch(f"{later} --array=1-11:2%2", user="bob")
    mixed = cluster.sbatch(f"{later} -n1 : -n1")
    cluster.run("ctl", f"scancel {array}_1")

    def held():
        return cluster.run("ctl", "squeue -hr -o '%i %Q' | awk '!$2 { print $1 }' | sort -V").split()

    names = [plain, f"{array}_[3-5]", f"{mixed}+1"]
    assert await oncall.do("release", ",".join(names)) == dict.fromkeys(names, "done: no longer held (pending)")
    assert held() == [f"{array}_7", f"{array}_9", f"{array}_11", f"{mixed}+0"]
    endings = await oncall.approve(await oncall.ask("release", f"{array}_[1-11%2] {mixed}"))
    assert [ending[:20] for ending in endings.values()] == ["done: no longer held"] * 2
    assert held() == []

    assert "pending, not held" in await oncall.refusal("release", plain)
    assert "lists no job 99999" in await oncall.refusal("release", "99999")
    assert f"lists no job {plain}_1" in await oncall.refusal("release", f"{plain}_1")
    assert "not a job id" in await oncall.refusal("release", "name=wrap")
    cluster.run("ctl", f"scontrol uhold {plain}")
    request = await oncall.ask("release", plain)
    cluster.run("ctl", f"scontrol hold {plain}")
    assert "its reason changed" in (await oncall.approve(request))[plain]
    cluster.run("ctl", "scancel -u alice; scancel -u bob")


@pytest.mark.parametrize(
    ("hosts", "edit", "said"),
    [
        ("all", "/^PartitionName=gpu/s/node04/&,ghost01/", "ghost01"),
        ("all", "$a NodeName=node01 CPUs=1", "is broken"),
        ("node03", "s/^KillWait=5/KillWait=6/", "differs between ctl and node03, in KillWait"),
    ],
)
async def test_a_reconfigure_is_refused_for_a_bad_configuration(cluster, oncall, edits, hosts, edit, said):
    for host in ("ctl", *cluster.nodes) if hosts == "all" else [hosts]:
        cluster.run(host, f"sed -i '{edit}' {CONF}")
    assert said in await oncall.refusal("reconfigure", "")


async def test_a_reconfigure_is_refused_for_what_cannot_be_read(cluster, oncall, edits):
    blind = Oncall(cluster, oncall.ledger, probe_nodes=False)
    assert "cannot be read on node[01-04]" in await blind.refusal("reconfigure", "")
    await blind.cluster.close()
    cluster.run("node02", f"chmod 600 {CONF}")
    assert "cannot be read on node02" in await oncall.refusal("reconfigure", "")
    cluster.run("ctl", f"cp {CONF} /home/other.conf; sed -i '1i export SLURM_CONF=/home/other.conf' ~oncall/.bashrc")
    try:
        assert f"slurmctld loads {CONF}" in await oncall.refusal("reconfigure", "")
    finally:
        cluster.run("ctl", "sed -i 1d ~oncall/.bashrc")
    cluster.run("ctl", f"echo Bogus=1 >>{CONF}")
    with pytest.raises(CannotAnswer, match=r"no usable slurm\.conf"):
        await oncall.ask("reconfigure", "")


async def test_the_controllers_own_copy_is_inspected_from_another_login_host(cluster, oncall, edits):
    afar = Oncall(cluster, oncall.ledger, ssh="node03")
    [target] = (await afar.ask("reconfigure", "")).proposal.targets
    assert target.state == f"{CONF} on ctl parses, and is the same on 4 nodes"
    cluster.run("ctl", f"install -m 600 /dev/null /etc/slurm/more.conf; echo Include /etc/slurm/more.conf >>{CONF}")
    assert "which slurm.conf includes, cannot be read on ctl" in await afar.refusal("reconfigure", "")
    cluster.run("ctl", "chmod 644 /etc/slurm/more.conf; echo Bogus=1 >/etc/slurm/more.conf")
    assert "unrecognized key: Bogus" in await afar.refusal("reconfigure", "")
    await afar.cluster.close()


async def test_a_new_node_is_refused_only_where_it_would_kill_slurmctld(cluster, oncall, edits):
    everywhere(cluster, f"echo NodeName=node09 NodeAddr=node01 Port=7000 State=FUTURE >>{CONF}")
    [target] = await ACTIONS["reconfigure"].precheck(oncall.link, "")
    assert ("would kill slurmctld" in target.refusal) if cluster.version == "22.05" else not target.refusal


async def test_a_reconfigure_loads_the_configuration_that_was_approved(cluster, oncall, edits):
    request = await oncall.ask("reconfigure", "node01")
    everywhere(cluster, f"sed -i s/^KillWait=5/KillWait=7/ {CONF}")
    assert (await oncall.approve(request))["slurmctld"].startswith("skipped: it has changed")
    assert (await oncall.do("reconfigure", ""))["slurmctld"].startswith("done")
    assert "7 sec" in cluster.run("ctl", "scontrol show config | grep ^KillWait")


async def test_a_reboot_leaves_a_drained_node_out(cluster, oncall, edits):
    assert "no RebootProgram" in await oncall.refusal("reboot", "node01")
    everywhere(cluster, f"echo RebootProgram=/bin/true >>{CONF}")
    cluster.run("ctl", "scontrol reconfigure")
    wait_until_idle(cluster)
    update(cluster, "NodeName=node02 State=DRAIN Reason='PSU swap'")
    job = cluster.sbatch("-w node01")
    cluster.wait_for("ctl", f"squeue -hj {job} -t R | grep .")

    endings = await oncall.do("reboot", "node[01-02]")
    assert endings["node01"].startswith("done: it will reboot as soon as it has no jobs")
    assert endings["node02"].endswith("it stays out until it is resumed")
    assert "already been asked" in await oncall.refusal("reboot", "node01")

    cluster.run("ctl", f"scancel {job}")
    cluster.wait_for("ctl", "[ $(scontrol show node node[01-02] | grep -c REBOOT_ISSUED) = 2 ]")
    await asyncio.gather(*(asyncio.to_thread(cluster.reboot, node) for node in ("node01", "node02")))
    cluster.wait_for("ctl", "! scontrol show node node[01-02] | grep -E 'REBOOT_|NOT_RESP'")
    assert not (await oncall.node("node01")).out
    kept_out = await oncall.node("node02")
    assert kept_out.taken_out
    assert kept_out.reason.startswith("PSU swap")


@pytest.mark.long
async def test_a_configless_node_needs_no_copy(cluster, oncall, edits):
    everywhere(cluster, f"echo SlurmctldParameters=enable_configless >>{CONF}")
    cluster.run("ctl", "systemctl restart slurmctld")
    wait_until_idle(cluster)
    cluster.run("node02", f"rm {CONF}")
    assert "is sent to the nodes" in (await oncall.ask("reconfigure", "")).proposal.targets[0].state
    cluster.run("node03", f"echo KillWait=6 >>{CONF}")
    assert "differs between ctl and node03" in await oncall.refusal("reconfigure", "")


@pytest.mark.long
async def test_a_silent_node_is_not_rebooted_and_its_resume_fails(cluster, oncall, edits):
    everywhere(cluster, f"echo RebootProgram=/bin/true >>{CONF}")
    cluster.run("ctl", "scontrol reconfigure")
    cluster.break_("slurmd-stopped", "node03")
    cluster.wait_for("ctl", "sinfo -hn node03 -o %t | grep 'down\\*'")
    assert "power-cycle it" in await oncall.refusal("reboot", "node03")
    assert (await oncall.approve(await oncall.ask("resume", "node03")))["node03"].startswith("failed")
    assert (await oncall.do("restart-slurmd", "node03"))["node03"].startswith("done")
