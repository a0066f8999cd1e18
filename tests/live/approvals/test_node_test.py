"""The action `test` on real Slurm. Throughout each test a user's job waits for that very node."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from bot.approvals import following
from bot.approvals.executor import Executor
from bot.approvals.requests import load
from bot.ledger.store import Query
from diagnostics.slurm.actions.testing import plan
from tests.bot.ledger.servers import ledger, shared_redis  # noqa: F401
from tests.live.approvals.oncall import ALICE, KIM, Oncall, everywhere, update, wait_until_idle

NODE, REASON = "node02", "PSU swap, OPS-42"
PASSING = ["slurm.test.fence", "slurm.test.submit", "slurm.test.resume", "slurm.test.return"]
FAILING = [*PASSING[:3], "slurm.test.drain", "slurm.test.unfence"]


class Died(BaseException):
    pass


class Scene:
    """Notes each command that changes something, and can let an event happen just before or after one."""

    def __init__(self, cluster, store, **settings):
        self.cluster, self.oncall = cluster, Oncall(cluster, store, **settings)
        self.sent, self.before, self.after = [], {}, {}
        self._run, self.oncall.link.run = self.oncall.link.run, self.run

    async def run(self, calls, host=None):
        name = calls[0].command.id
        await self._happen(self.before.pop(name, None))
        if calls[0].command.changes:
            assert self.users_job() == "PENDING", f"a user's job landed before {name}"
            self.sent.append(name)
        outputs = await self._run(calls, host)
        await self._happen(self.after.pop(name, None))
        return outputs

    async def _happen(self, event):
        if event is Died:
            raise Died
        if event and asyncio.iscoroutine(result := event()):
            await result

    def users_job(self):
        return self.cluster.run("ctl", "squeue -h -t all -u alice -S -i -o %T | head -n 1").strip()

    def fences(self):
        return self.cluster.run("ctl", "scontrol -o show reservation | grep -c =drainbot-test-; true").strip()

    async def test(self, node=NODE):
        """Runs it to its end, with a new executor after each death."""
        request = await self.oncall.ask("test", node)
        await self.oncall.approvals.approve(KIM, request.id, "all the same" if request.needs_reason else None)
        while True:
            try:
                await Executor(self.oncall.ledger, {"lab": self.oncall.cluster}).carry_out(request.id)
                return (await load(self.oncall.ledger, request.id)).endings[node]
            except Died:
                continue

    async def assert_put_back(self, ending, why, node=NODE):
        now = await self.oncall.node(node)
        assert (ending.outcome, why in ending.text) == ("failed", True), ending
        assert (now.state.rstrip("*"), now.reason.startswith(REASON), self.fences()) == ("drained", True, "0")
        assert self.users_job() == "PENDING"
        return now.reason

    def assert_returned(self, ending):
        assert (ending.outcome, self.fences()) == ("done", "0"), ending
        self.cluster.wait_for("ctl", f"squeue -h -u alice -t R -w {NODE} | grep .")


@pytest.fixture
async def scene(prepared_cluster, ledger, monkeypatch, request):  # noqa: F811
    cluster = prepared_cluster
    monkeypatch.setattr(following, "LONGEST_POLL_SECONDS", 0.5)
    monkeypatch.setattr(plan, "IN_FLIGHT", timedelta(seconds=2))
    monkeypatch.setattr(plan, "STATE_SAVED", timedelta(0))
    wait_until_idle(cluster)
    update(cluster, f"NodeName={NODE} State=DRAIN Reason='{REASON}'")
    cluster.sbatch(f"-w {NODE}")
    scene = Scene(cluster, ledger, **getattr(request, "param", {}))
    yield scene
    await scene.oncall.cluster.close()
    names = "$(scontrol -o show reservation | sed -n 's/^ReservationName=//p' | cut -d' ' -f1)"
    cluster.run(
        "ctl", f"scancel -u alice; scancel -u oncall; for r in {names}; do scontrol delete ReservationName=$r; done"
    )


async def test_a_sound_node_goes_back_to_users_and_every_step_is_in_the_ledger(scene):
    scene.assert_returned(await scene.test())
    assert scene.sent == PASSING
    entries = await scene.oncall.ledger.entries(Query(node=NODE, kinds={"action.attempted", "action.continued"}))
    assert [entry.data.get("step") for entry in entries] == [None, "submit", "resume", "return"]


async def test_a_fence_that_stands_although_its_command_failed_is_named(scene):
    async def times_out(calls, host=None):
        outputs = await scene.run(calls, host)
        if calls[0].command.id == PASSING[0]:
            return [replace(outputs[0], status=1, stderr="Socket timed out on send/recv operation")]
        return outputs

    scene.oncall.link.run = times_out
    ending = await scene.test()
    assert (ending.outcome, scene.fences(), "nothing was changed" in ending.text) == ("failed", "1", False)
    assert f"The reservation drainbot-test-{NODE} still keeps users off it" in ending.text


async def test_a_node_that_fails_is_drained_with_its_old_reason_before_the_fence_is_lifted(scene):
    scene.after["slurm.test.fence"] = lambda: scene.cluster.run(NODE, "chmod 755 /tmp")
    scene.after["slurm.test.drain"] = Died
    try:
        ending = await scene.test()
    finally:
        scene.cluster.run(NODE, "chmod 1777 /tmp")
    reason = await scene.assert_put_back(ending, "/tmp cannot be written")
    assert (reason.endswith("failed: /tmp cannot be written"), scene.sent) == (True, FAILING)
    assert "Permission denied" in ending.output
    [found] = (await scene.oncall.cluster.fresh.why_node(NODE)).findings
    assert (found.cause, found.resume) == ("node.test-failed", "unknown")


@pytest.mark.long
@pytest.mark.parametrize("step", PASSING)
async def test_a_bot_that_dies_after_a_command_finishes_the_test(scene, step):
    scene.after[step] = Died
    scene.assert_returned(await scene.test())
    assert scene.sent == PASSING


@pytest.mark.long
@pytest.mark.parametrize(
    ("step", "why"),
    [(PASSING[0], "could not be fenced"), (PASSING[1], "no record"), (PASSING[2], "could not be resumed")],
)
async def test_a_bot_that_dies_before_a_command_leaves_the_node_out(scene, step, why):
    scene.before[step] = Died
    await scene.assert_put_back(await scene.test(), why)
    assert step not in scene.sent


@pytest.mark.long
async def test_a_bot_that_dies_before_it_lifts_the_fence_lifts_it_later(scene):
    scene.before["slurm.test.return"] = Died
    scene.assert_returned(await scene.test())
    assert scene.sent == PASSING


@pytest.mark.long
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("step", FAILING[3:])
async def test_a_failing_prolog_is_put_back_whenever_the_bot_dies(scene, when, step):
    scene.cluster.break_("prolog", NODE)
    getattr(scene, when)[step] = Died
    try:
        reason = await scene.assert_put_back(await scene.test(), "Prolog")
    finally:
        scene.cluster.mend("prolog", NODE)
    assert ("Prolog" in reason, scene.sent) == (True, FAILING)


@pytest.mark.long
async def test_a_failing_epilog_is_no_pass(scene):
    scene.cluster.break_("epilog", NODE)
    try:
        await scene.assert_put_back(await scene.test(), "Epilog")
    finally:
        scene.cluster.mend("epilog", NODE)


@pytest.mark.long
async def test_a_controller_that_is_killed_after_the_resume_keeps_the_fence(scene, monkeypatch):
    monkeypatch.setattr(plan, "STATE_SAVED", timedelta(seconds=6))
    # 26.05 will not start again after a crash unless it has once saved all of its state.
    scene.cluster.run("ctl", "systemctl restart slurmctld")
    scene.cluster.wait_for("ctl", "sinfo")
    crash = "systemctl kill -s KILL slurmctld; sleep 1; systemctl restart slurmctld"
    scene.after["slurm.test.resume"] = lambda: scene.cluster.run("ctl", crash)
    ending = await scene.test()
    if ending.outcome == "done":  # whether the resume was saved in time is Slurm's affair
        scene.assert_returned(ending)
    else:
        await scene.assert_put_back(ending, "")


@pytest.mark.long
async def test_a_pin_during_the_test_keeps_a_sound_node_out(scene):
    pins = scene.oncall.approvals.pins
    scene.after["slurm.test.resume"] = lambda: pins.pin(ALICE, scene.oncall.cluster, NODE, "RMA")
    await scene.assert_put_back(await scene.test(), 'pinned "do not resume" by alice')
    assert scene.sent == FAILING


@pytest.mark.long
async def test_a_reason_that_a_person_sets_during_the_test_is_kept(scene):
    scene.after["slurm.test.resume"] = lambda: update(scene.cluster, f"NodeName={NODE} State=DRAIN Reason='hands off'")
    assert "hands off" in await scene.assert_put_back(await scene.test(), "hands off")


@pytest.mark.long
@pytest.mark.parametrize("scene", [{"test_script": "/opt/burn-in", "test_minutes": 1}], indirect=True)
@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("echo 'bus bandwidth 12 GB/s'; exit 3", "exited with status 3"),
        ("echo 'bus bandwidth'; sleep 900", "its limit"),
    ],
)
async def test_a_sites_own_script_decides(scene, script, why):
    scene.cluster.write(NODE, "/opt/burn-in", f"#!/bin/sh\n{script}\n")
    scene.cluster.run(NODE, "chmod 755 /opt/burn-in")
    if scene.cluster.gated:
        assert "the gate does not accept" in (await scene.test()).text  # it was made without that script
        return
    ending = await scene.test()
    await scene.assert_put_back(ending, why)
    assert "bus bandwidth" in ending.output


@pytest.mark.long
@pytest.mark.parametrize(
    ("gpus", "why"),
    [
        (None, "neither nvidia-smi"),
        ("gpus=0", "1 of its 2 GPUs"),
        ("says='Failed to initialize NVML'", "NVML"),
        ("", ""),
    ],
)
async def test_every_gpu_has_to_answer(scene, gpus, why):
    cluster, stand_in = scene.cluster, "/usr/local/bin/nvidia-smi"
    cluster.run("node04", f"rm -f {stand_in}")
    if gpus is not None:
        cluster.write("node04", stand_in, (Path(__file__).parents[1] / "node/nvidia-smi").read_text())
        cluster.write("node04", "/etc/gpus", gpus)
        cluster.run("node04", f"chmod 755 {stand_in} /etc/gpus")
    update(cluster, f"NodeName=node04 State=DOWN Reason='{REASON}'")
    ending = await scene.test("node04")
    if why:
        await scene.assert_put_back(ending, why, "node04")
    else:
        assert ending.outcome == "done", ending


@pytest.mark.long
@pytest.mark.parametrize(("fault", "why"), [("not-mounted", "/data is in fstab"), ("slurmd-stopped", "not respond")])
async def test_a_missing_mount_or_a_silent_node_is_no_pass(scene, monkeypatch, fault, why):
    monkeypatch.setattr(plan, "TO_RESPOND", timedelta(seconds=5))
    scene.cluster.break_(fault, NODE)
    try:
        await scene.assert_put_back(await scene.test(), why)
    finally:
        scene.cluster.mend(fault, NODE)


@pytest.mark.long
async def test_a_health_check_that_drains_the_node_after_the_job_is_no_pass(scene):
    cluster, conf = scene.cluster, "/etc/slurm/slurm.conf"
    check = f"[ ! -e /etc/unwell ] || scontrol update NodeName={NODE} State=DRAIN Reason='NHC: fan'"
    everywhere(cluster, f'printf "#!/bin/sh\\n{check}\\n" >/etc/nhc; chmod 755 /etc/nhc')
    everywhere(cluster, f"printf 'HealthCheckProgram=/etc/nhc\\nHealthCheckInterval=10\\n' >>{conf}")
    cluster.run("ctl", "scontrol reconfigure")
    cluster.wait_for("ctl", "scontrol show config | grep /etc/nhc")

    def fall_ill_after_the_job():
        cluster.wait_for("ctl", "! squeue -h -u oncall | grep -q .")
        cluster.run(NODE, "touch /etc/unwell")

    scene.after["slurm.test.resume"] = fall_ill_after_the_job
    try:
        await scene.assert_put_back(await scene.test(), "NHC: fan")
    finally:
        everywhere(cluster, f"rm -f /etc/unwell; sed -i /^HealthCheck/d {conf}")
        cluster.run("ctl", "scontrol reconfigure")


@pytest.mark.long
async def test_a_fence_that_was_left_behind_shows_in_the_drain_report(scene):
    request = await scene.oncall.ask("test", NODE)
    await scene.oncall.approvals.approve(KIM, request.id)
    scene.after["slurm.test.resume"] = Died
    with pytest.raises(Died):
        await Executor(scene.oncall.ledger, {"lab": scene.oncall.cluster}).carry_out(request.id)
    scene.cluster.wait_for("ctl", f"sinfo -hN -n {NODE} -o %t | grep -qx maint")
    findings = (await scene.oncall.cluster.fresh.drain_report("")).findings
    assert [(finding.cause, finding.subjects) for finding in findings] == [("node.fenced", (NODE,))]
    assert scene.users_job() == "PENDING"


async def test_what_is_refused(scene):
    refusal, reserve = (
        scene.oncall.refusal,
        f"scontrol create reservation Nodes={NODE} Users=root Flags=MAINT Duration=60",
    )
    assert "drain it first" in await refusal("test", "node01")
    scene.cluster.run("ctl", f"{reserve} ReservationName=works StartTime=now+10minutes")
    assert "in a maintenance reservation" in await refusal("test", NODE)
    scene.cluster.run("ctl", f"{reserve} ReservationName=drainbot-test-{NODE} StartTime=now")
    assert "left its fence" in await refusal("test", NODE)
