"""Sites and faults that the sandbox cannot stage, on a real recording with some output replaced."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest

from diagnostics import hostlist
from diagnostics.errors import BadInput
from diagnostics.slurm.node.answer import why_node
from diagnostics.slurm.node.checks.slurmd import releases_fit
from diagnostics.slurm.node.gather import MOST_PROBED
from diagnostics.system import PastReason
from diagnostics.transport.commands import Barrier, Unreachable
from tests.diagnostics.slurm.node.doctored import GRES_REASON, HANGS, Doctored, fails, swap, verdict


@pytest.mark.parametrize(
    "probe", ["node.gpus", "node.mounts", "node.slurmd", "node.processes", "node.disks", "node.links", "node.users"]
)
async def test_a_probe_that_hangs_is_never_taken_for_health(probe):
    assert (await verdict({probe: HANGS}))[:2] == ("node.gres-count", "unknown")


async def test_a_site_without_munge_or_slurm_conf_on_its_nodes_has_no_fault():
    def settings(output):
        return "AuthType = auth/slurm\nSlurmctldParameters = enable_configless\n" + output.stdout

    changes = {
        "login:slurm.running-config": settings,
        "node.config-files": "sum=4294967295\nconf=\ndevices=\n",
        "node.processes": swap("munged", "other"),
    }
    assert (await verdict(changes))[:2] == ("node.recovered", "ready")


async def test_an_account_with_another_uid_on_the_node_is_no_munge_fault():
    refused = "unmunge: Error: Unauthorized credential for client UID=7 GID=7\nstatus=18\n"
    assert (await verdict({"node.munge-decode": refused}))[:2] == ("node.recovered", "ready")


async def test_a_newer_slurmd_is_a_version_mismatch():
    cause, resume, summary = await verdict({"node.hardware": swap("26.05.", "26.11.")})
    assert (cause, resume) == ("node.version-mismatch", "will-fail")
    assert "26.11" in summary


@pytest.mark.parametrize(
    ("slurmd", "slurmctld", "fit"),
    [
        ("22.05.8", "22.05.2", True),
        ("20.11.9", "22.05.8", True),
        ("20.02.7", "22.05.8", False),
        ("23.02.1", "22.05.8", False),
        ("22.05.8", "24.05.1", False),
        ("23.02.7", "24.11.5", True),
        ("24.11.5", "26.05.5", True),
        ("24.05.8", "26.05.5", False),
    ],
)
def test_which_releases_work_together(slurmd, slurmctld, fit):
    assert releases_fit(slurmd, slurmctld) is fit


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("+DRAIN+REBOOT_REQUESTED", ("node.reboot-pending", "ask-owner")),
        ("+DRAIN+INVALID_REG", ("node.gres-count", "will-fail")),
    ],
)
async def test_the_state_forbids_a_resume(flags, expected):
    assert (await verdict({"login:slurm.nodes": swap("+DRAIN", flags)}))[:2] == expected


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("fans : reboot issued : reboot timed out", ("node.admin-drain", "ask-owner")),
        ("Reboot ASAP : reboot issued : reboot timed out", ("node.recovered", "ready")),
        ("ticket-42 : Not responding", ("node.admin-drain", "ask-owner")),
        ("Duplicate jobid", ("node.slurmd-error", "unknown")),
        ("gpu-health: Xid 79 GPU has fallen off the bus", ("gpu.fallen-off-bus", "unknown")),
        ("[node_problem] all_reduce_perf: too slow [prolog]", ("node.site-check", "unknown")),
        ("Action:Replace", ("node.being-replaced", "unknown")),
        ("slurm-operator: Pod (slurm/worker-3) was cordoned", ("node.managed", "ask-owner")),
    ],
)
async def test_what_the_reason_asks(reason, expected):
    changes = {"login:slurm.nodes": swap(GRES_REASON, reason), "login:node.events-of": ""}
    assert (await verdict(changes))[:2] == expected


async def test_the_ledger_remembers_a_reason_that_accounting_does_not():
    now = (await why_node(Doctored({}), "node04")).read_at
    past = PastReason(node="node04", state="drained", reason="leaks; keep out", reason_by="kim", start=now)
    _, resume, summary = await verdict({}, [past])
    assert resume == "ask-owner"
    assert "kim" in summary
    assert "leaks; keep out" in summary


@pytest.mark.parametrize(
    ("error", "resume"),
    [("Access/permission denied", "unknown"), ("You are not running a supported accounting_storage plugin", "ready")],
)
async def test_a_reason_that_overwrites_needs_the_history_where_one_is_kept(error, resume):
    assert (await verdict({"login:node.events-of": fails(error)}))[1] == resume


async def test_past_the_limit_a_sample_is_probed_and_the_rest_are_not_called_ready():
    names = hostlist.expand("n[001-200]")

    def many(output):
        record = output.stdout.strip()
        records = [record.replace("node04", name) for name in names]
        return "\n\n".join([*records[:-1], records[-1].replace(GRES_REASON, "Prolog error")])

    class Many(Doctored):
        visited = set()  # noqa: RUF012

        async def run(self, calls, host=None):
            self.visited.add(host)
            calls = [call.command(nodes="node04") if "nodes" in call.command.params else call for call in calls]
            return await super().run(calls, host and "node04")

    transport = Many({"login:slurm.nodes": many, "node.identity": swap("host=node04", "host=alias")})
    report = await why_node(transport, "n[001-200]")
    probed = transport.visited - {None}
    assert len(probed) == MOST_PROBED
    assert "n200" in probed
    ready = {name for finding in report.findings if finding.resume == "ready" for name in finding.subjects}
    assert ready == probed - {"n200"}
    assert {name for finding in report.findings for name in finding.subjects} == set(names)
    assert any("sample of 64" in unread.why for unread in report.unread)


@pytest.mark.parametrize("nodes", ["", "node04;reboot", "n[1-99999]"])
async def test_what_is_no_list_of_nodes_is_refused(nodes):
    with pytest.raises(BadInput):
        await why_node(Doctored({}), nodes)


async def test_a_prolog_whose_interpreter_is_absent_fails_whatever_the_reason():
    cause, resume, summary = await verdict({"node.scripts": "Prolog /etc/slurm/prolog 755 1700000000 /bin/tcsh\n"})
    assert (cause, resume) == ("node.prolog-failed", "will-fail")
    assert "interpreter" in summary


async def test_a_prolog_that_starts_while_ps_runs_is_not_130_years_old():
    young = swap("\0", "\0" + "900 80 4123168608 /bin/sh /etc/slurm/prolog\n", 1)
    assert (await verdict({"node.processes": young}))[:2] == ("node.recovered", "ready")


async def test_a_missing_library_counts_only_if_slurmd_has_failed():
    changes = {"node.hardware": fails("slurmd: error while loading shared libraries: libhwloc.so.15: cannot open")}
    assert (await verdict(changes))[0] == "node.recovered"
    failed = "Id=slurmd.service\nLoadState=loaded\nActiveState=failed\nResult=exit-code\n"
    cause, _, summary = await verdict(changes | {"node.units": failed})
    assert cause == "node.broken-install"
    assert "libhwloc.so.15" in summary


async def test_a_file_that_is_closed_to_the_account_is_not_an_invalid_one():
    rehearsal = (
        'error: s_p_parse_file: unable to read "/etc/slurm/slurm.conf": Permission denied\n'
        "fatal: Unable to process configuration file\nstatus=1\n"
    )
    changes = {"node.slurmd": rehearsal, "node.rehearsal": rehearsal}
    assert (await verdict(changes))[:2] == ("node.gres-count", "unknown")


async def test_an_outage_of_slurmdbd_is_told_before_a_node_that_is_ready():
    changes = {
        "login:slurm.nodes": swap(GRES_REASON, "Not responding"),
        "login:node.events-of": fails("sacctmgr: error: Sending PersistInit msg: Connection refused"),
    }
    report = await why_node(Doctored(changes), "node04")
    assert [finding.cause for finding in report.findings] == ["accounting.unreachable", "node.recovered"]
    assert report.headline == "ctl: slurmdbd does not answer; node04: No fault found."


def events(*rows):
    """Each row is a reason, and how many minutes ago it began and ended."""

    def listing(output):
        now = int(output.at.timestamp())
        return "".join(f"node04|{now - 60 * start}|{now - 60 * end}|DRAIN|root(0)|{why}\n" for why, start, end in rows)

    return listing


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(GRES_REASON, 30, 20)], "node.recovered"),
        ([(GRES_REASON, 30, 20), (GRES_REASON, 15, 10)], "node.relapsing"),
        ([(GRES_REASON, 30, 20), (GRES_REASON, 20, 10)], "node.recovered"),  # one outage, signed anew
        ([(GRES_REASON, 20_000, 19_000), (GRES_REASON, 15, 10)], "node.recovered"),
        ([("Prolog error", 50, 40), ("Not responding", 30, 20), ("Low TmpDisk", 15, 10)], "node.relapsing"),
        ([("firmware", 50, 40), ("firmware", 30, 20), ("Reboot ASAP", 15, 10)], "node.recovered"),
    ],
)
async def test_relapses_are_counted_from_accounting(rows, cause):
    found, resume, _ = await verdict({"login:node.events-of": events(*rows)})
    assert (found, resume) == (cause, "ready" if cause == "node.recovered" else "unknown")


async def test_the_controllers_words_on_an_earlier_outage_are_not_quoted():
    def log(output):
        lines = [(8, "error: Nodes node04 not responding"), (0, "update_node: node node04 state set to DRAINED")]
        stamped = (f"[{output.at - timedelta(minutes=ago):%FT%T}] {text}\n" for ago, text in lines)
        return "+0000\n" + "".join(stamped)

    changes = {"login:node.log": log, "login:node.events-of": events(("Not responding", 8, 5))}
    [finding] = (await why_node(Doctored(changes), "node04")).findings
    quoted = " ".join(each.text for each in finding.evidence)
    assert "DRAINED" in quoted
    assert "not responding" not in quoted


@pytest.mark.parametrize(
    ("age", "expected"), [(5, ("node.gres-count", "unknown")), (900, ("net.port-blocked", "will-fail"))]
)
async def test_a_slurmd_that_is_just_starting_is_not_behind_a_firewall(age, expected):
    changes = {
        "login:node.reach": swap("open", "refused"),
        "node.processes": lambda output: re.sub(r"\d+ slurmd\n", f"{age} slurmd\n", output.stdout, count=1),
    }
    assert (await verdict(changes))[:2] == expected


@pytest.mark.parametrize(
    ("reason", "error", "resume"),
    [
        (GRES_REASON, "Input/output error", "unknown"),
        ("SlurmdSpoolDir is full", "Permission denied", "unknown"),
        (GRES_REASON, "Permission denied", "ready"),
    ],
)
async def test_a_spool_directory_that_cannot_be_measured(reason, error, resume):
    changes = {
        "login:slurm.nodes": swap(GRES_REASON, reason),
        "login:node.events-of": "",
        "node.disks": f"SlurmdSpoolDir /spool/d stat: cannot statx '/spool/d': {error}\n",
    }
    assert (await verdict(changes))[1] == resume


@pytest.mark.parametrize("squeue", ["", fails("Socket timed out")], ids=["hidden", "unread"])
async def test_a_process_that_may_be_a_stray_has_not_passed_unless_the_nodes_jobs_are_known(squeue):
    changes = {
        "login:slurm.nodes": swap("State=IDLE", "State=MIXED"),
        "node.jobless-processes": "900 1002 bob 900000 99.0 3600 python\n",
        "slurm.users-on-node": squeue,
    }
    [finding] = (await why_node(Doctored(changes), "node04")).findings
    assert "processes" in finding.detail.partition("Not tested:")[2]


async def test_a_controller_that_is_asked_about_and_cannot_be_entered_is_not_called_sound():
    class Closed(Doctored):
        async def run(self, calls, host=None):
            if host:
                raise Unreachable(Barrier.KEY_REFUSED, "ctl refused the SSH key.")
            outputs = await super().run(calls)
            is_listing = calls[0].command.id == "slurm.nodes"
            return [replace(outputs[0], stdout="Node ctl not found\n")] if is_listing else outputs

    changes = {"login:node.identity": swap("host=ctl", "host=login1")}
    report = await why_node(Closed(changes), "ctl")
    assert "no fault" not in report.headline
    assert "SSH on ctl" in [unread.source for unread in report.unread]


@pytest.mark.parametrize(
    ("probe", "setting", "subject"),
    [("node.scripts", "Prolog", "script files"), ("node.disks", "SlurmdSpoolDir", "disks")],
)
async def test_what_is_behind_a_closed_directory_is_not_tested_and_is_no_bar(probe, setting, subject):
    closed = f"{setting} /site/x stat: cannot statx '/site/x': Permission denied\n"
    report = await why_node(Doctored({probe: closed}), "node04")
    [finding] = report.findings
    assert finding.resume == "ready"
    assert subject in finding.detail.partition("Not tested:")[2]
    assert f"{setting} on node04" in [unread.source for unread in report.unread]


@pytest.mark.parametrize(("error", "resume"), [("Input/output error", "unknown"), ("No such file", "ready")])
async def test_scripts_on_a_failing_disk_keep_a_node_from_being_ready_and_an_empty_folder_does_not(error, resume):
    said = f"Epilog /site/epilog.d/* stat: cannot statx '/site/epilog.d/*': {error}\n"
    assert (await verdict({"node.scripts": said}))[1] == resume


async def test_suspect_links_have_not_passed_if_the_second_login_fails():
    class Once(Doctored):
        async def run(self, calls, host=None):
            if any(call.command.id == "node.link-counters-again" for call in calls):
                raise Unreachable(Barrier.NO_ANSWER, "node04 does not answer.")
            return await super().run(calls, host)

    report = await why_node(Once({"node.link-counters": "net/eth0/carrier_changes:40\n"}), "node04")
    assert "a second reading of the link counters on node04" in [unread.source for unread in report.unread]
