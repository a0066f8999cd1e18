"""Nodes that are in service, and what can be said with less access than drainbot would like."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from diagnostics.slurm.client.events import past_reasons
from diagnostics.slurm.node.answer import why_node
from diagnostics.slurm.node.setup_check import check_nodes
from diagnostics.slurm.system import Slurm
from tests.live.node.staging import broken, drained, install_nvidia_smi, wait_for_state


def told(report):
    return [(finding.cause, finding.subjects, finding.resume) for finding in report.findings]


@pytest.fixture(scope="module", autouse=True)
def _gpus(cluster):
    install_nvidia_smi(cluster, "node04")
    cluster.run("node04", "usermod -aG systemd-journal oncall")


@pytest.mark.records
async def test_healthy_nodes_have_no_finding(cluster, ask):
    report = await ask(cluster, "node[01-04]", "healthy")
    assert report.findings == ()
    assert report.passed == tuple(cluster.nodes)


@pytest.mark.records
async def test_a_gpu_node_whose_fault_is_gone_is_ready(cluster, ask):
    with drained(cluster, "node04", "gres/gpu count reported lower than configured (1 < 2)"):
        assert told(await ask(cluster, "node04", "gpu-drained")) == [("node.recovered", ("node04",), "ready")]


async def test_nodes_with_one_cause_make_one_finding_before_slurm_notices(cluster, connect):
    seen = []

    async def progress(done, total):
        seen.append((done, total))

    with broken(cluster, "munge-stopped", "node01"), broken(cluster, "munge-stopped", "node02"):
        async with connect(cluster) as transport:
            report = await why_node(transport, "node[01-03]", progress=progress)
    assert told(report) == [("munge.not-running", ("node01", "node02"), "will-fail")]
    assert "drain" in report.findings[0].actions
    assert report.findings[0].evidence[0].source == "unmunge on node[01-02]"
    assert report.headline == "node[01-02]: munged is not running; node03: no fault found."
    assert report.passed == ("node03",)
    assert seen == [(1, 3), (2, 3), (3, 3)]


async def test_a_persons_reason_outlives_the_one_that_replaced_it(cluster, ask, connect):
    with drained(cluster, "node03", "PSU swap | do not\nresume"):
        cluster.wait_for("ctl", "sacctmgr -nP show event nodes=node03 | grep PSU")
        cluster.run("ctl", "scontrol update NodeName=node03 State=DRAIN Reason='Kill task failed'")
        report = await ask(cluster, "node03")
        async with connect(cluster) as transport:
            events = await past_reasons(transport, datetime.now(UTC) - timedelta(hours=1))
    assert told(report) == [("node.admin-drain", ("node03",), "ask-owner")]
    assert "PSU swap | do not resume" in report.findings[0].summary
    assert "PSU swap | do not\nresume" in [event.reason for event in events if event.node == "node03"]

    with drained(cluster, "node03", "Kill task failed"):
        assert told(await ask(cluster, "node03")) == [("node.recovered", ("node03",), "ready")]


async def test_a_node_that_keeps_dropping_out_is_not_ready(cluster, ask):
    for _ in range(2):
        with drained(cluster, "node04", "Not responding"):
            cluster.wait_for("ctl", "sacctmgr -nP show event nodes=node04 format=TimeEnd | grep Unknown")
    with drained(cluster, "node04", "Not responding"):
        [finding] = (await ask(cluster, "node04")).findings
    assert (finding.cause, finding.resume) == ("node.relapsing", "unknown")
    assert "dropped out" in finding.summary


@contextmanager
def pam_adopt(cluster, node):
    cluster.run(node, "sed -i '1i account required pam_slurm_adopt.so' /etc/pam.d/sshd")
    yield
    cluster.run(node, "sed -i 1d /etc/pam.d/sshd")


@contextmanager
def new_host_key(cluster, node):
    key = "/etc/ssh/ssh_host_ed25519_key"
    cluster.run(node, f"cp -a {key}* /root; rm {key}; ssh-keygen -qt ed25519 -N '' -f {key}; systemctl restart ssh")
    yield
    cluster.run(node, "cp -a /root/ssh_host* /etc/ssh; systemctl restart ssh")


async def test_a_closed_door_is_unread_and_never_a_dead_host(cluster, ask):
    with (
        drained(cluster, "node[01-03]", "Low RealMemory"),
        broken(cluster, "key-refused", "node01"),
        pam_adopt(cluster, "node02"),
        new_host_key(cluster, "node03"),
    ):
        report = await ask(cluster, "node[01-03]")
    assert told(report) == [("node.low-memory", ("node01", "node02", "node03"), "unknown")]
    why = {unread.source: unread.why for unread in report.unread}
    assert "refused the SSH key" in why["SSH on node01"]
    assert "PAM" in why["SSH on node02"]
    assert "host key has changed" in why["SSH on node03"]


async def test_without_node_access_the_controllers_word_stands(cluster, ask):
    with drained(cluster, "node01", "Prolog error"):
        report = await ask(cluster, "node[01-02]", probe_nodes=False)
    assert told(report) == [("node.prolog-failed", ("node01",), "unknown")]
    assert "SSH on node[01-02]" in [unread.source for unread in report.unread]
    assert report.passed == ()


async def test_a_dead_mount_gets_only_one_probe(cluster, ask):
    with broken(cluster, "hung-mount", "node02"):
        for _ in range(2):
            assert told(await ask(cluster, "node02")) == [("node.hung-mount", ("node02",), "will-fail")]
        assert cluster.run("node02", "pgrep -cx stat") == "1\n"


async def test_early_warnings_see_what_slurm_does_not(cluster, connect):
    for node in cluster.nodes:
        wait_for_state(cluster, node, "^idle$")
    cluster.run("node01", "echo LD_PRELOAD=$(echo /usr/lib/*/faketime/libfaketimeMT.so.1) >/etc/default/munge")
    cluster.run(
        "node01", "printf '%s\\n' FAKETIME=+180 DONT_FAKE_MONOTONIC=1 >>/etc/default/munge; systemctl restart munge"
    )
    cluster.run("node04", "umount /dev/nvidia1; rm /dev/nvidia1")
    with broken(cluster, "conf-differs", "node02"):
        async with connect(cluster) as transport:
            report = await Slurm(transport).early_warnings(7)
    cluster.mend("clock-ahead", "node01")
    cluster.mend("gpu-missing", "node04")
    assert {finding.cause: finding.subjects for finding in report.findings} == {
        "munge.clock-drift": ("node01",),
        "config.mismatch": ("node02",),
        "node.gres-device-missing": ("node04",),
    }
    [drift] = [finding for finding in report.findings if finding.cause == "munge.clock-drift"]
    assert "3 min ahead" in drift.summary
    assert "No time sync" in drift.detail


async def test_check_names_the_missing_privilege_until_it_is_granted(cluster, connect):
    async def failed():
        async with connect(cluster) as transport:
            return {check.name: check.fix for check in await check_nodes(transport) if not check.passed}

    before = await failed()
    assert before.keys() == {"Node logs", "Controller's log"}
    assert "systemd-journal" in before["Node logs"]
    cluster.grant_journal()
    assert await failed() == {}
