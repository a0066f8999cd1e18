"""What the bot adds to a report about nodes."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.approvals.annotations import with_approvals
from diagnostics.actions import Result, Verified
from diagnostics.causes import cause
from diagnostics.findings import Finding, Outage, Report, Resume, Step
from diagnostics.hostlist import expand
from diagnostics.slurm.actions import ACTIONS
from tests.bot.approvals.rig import ALICE, BOB, KIM

ROOT_COMMAND = Step("Return it to service.", "scontrol update NodeName='n[1-2]' State=RESUME", "ctl", "root", "resume")
MEND = Step("Mend it.", "systemctl restart munge")


def finding(nodes, resume=Resume.READY, **fields):
    fields = {"cause": "c", "summary": "s", "next_steps": (MEND, ROOT_COMMAND), "actions": ("resume",)} | fields
    return Finding(subjects=tuple(expand(nodes)), resume=resume, **fields)


def outage(reason, since):
    return Outage(state="drained", reason=reason, reason_by="oncall", since=since, cpus=1, gpus=0)


@pytest.fixture
def annotate(rig):
    rig.cluster.site.offered_actions |= {name: ACTIONS[name] for name in ("resume", "test")}

    async def annotate(*findings, command=None, survey=False, headline=""):
        return await with_approvals(
            rig.ledger, rig.cluster, Report(findings=findings, headline=headline), command, survey
        )

    return annotate


async def test_a_pin_leads_and_takes_every_way_back_from_its_node_alone(rig, annotate):
    await rig.approvals.pins.pin(BOB, rig.cluster, "n1", "RMA")
    await rig.approvals.pins.pin(ALICE, rig.cluster, "n1", "cable")
    report = await annotate(finding("n[1-2]"), headline="No fault found.")
    pin, free, held = report.findings
    assert (pin.cause, pin.subjects, pin.resume, len(pin.history)) == ("node.pinned", ("n1",), "ask-owner", 2)
    assert (held.subjects, held.resume, held.next_steps, held.actions) == (("n1",), "ask-owner", (MEND,), ())
    assert (free.subjects, free.resume, free.actions) == (("n2",), "ready", ("resume",))
    assert free.next_steps[1].command == "scontrol update NodeName=n2 State=RESUME"
    assert report.headline == "Pinned: n1. No fault found."


async def test_a_pin_hides_no_fault_and_adds_no_row_to_a_survey(rig, annotate):
    await rig.approvals.pins.pin(BOB, rig.cluster, "n1", "RMA")
    assert (await annotate(finding("n1", Resume.WILL_FAIL))).findings[1].resume == "will-fail"
    [row] = (await annotate(finding("n1", Resume.UNKNOWN), survey=True)).findings
    assert (row.resume, row.actions, row.history[0].endswith(": RMA")) == ("ask-owner", (), True)


async def test_the_button_stands_in_for_the_root_command_only_where_it_works(rig, annotate):
    assert (await annotate(finding("n[1-2]"), command="/drainbot")).findings[0].next_steps[1] == ROOT_COMMAND
    rig.cluster.actions |= {name: ACTIONS[name] for name in ("resume", "test")}
    assert (await annotate(finding("n[1-2]"))).findings[0].next_steps[1] == ROOT_COMMAND
    first, second = (await annotate(finding("n[1-2]"), finding("n2"), command="/hpc-drainbot")).findings
    assert (first.actions, second.actions) == (("test", "resume"), ())
    assert (first.next_steps[1].command, "/hpc-drainbot test n[1-2]" in first.next_steps[1].text) == (None, True)


async def test_the_requester_of_a_drain_is_who_to_ask_while_their_reason_stands(rig, annotate):
    async def verify(transport, targets):
        return {"n1": Verified(Result.DONE, "drained", reason="bad DIMM")}

    rig.cluster.actions["drain"] = replace(rig.cluster.actions["wake"], id="drain", verify=verify)
    request = await rig.ask(action="drain", note="bad DIMM")
    await rig.approvals.approve(KIM, request.id)
    await rig.carry_out(request)

    def drained(reason):
        values = {"who": "oncall", "reason": reason}
        return cause("node.admin-drain").finding(["n1"], "quoted", values, outage=outage(reason, rig.time))

    [ours] = (await annotate(drained("bad DIMM"))).findings
    assert (ours.summary, ours.next_steps[0].text) == (
        'alice took n1 out: "bad DIMM"',
        "Ask alice before you resume it.",
    )
    assert (await annotate(drained("PSU"))).findings == (drained("PSU"),)


@pytest.mark.parametrize(("hours", "linked"), [(3, True), (25, False), (-1, False)])
async def test_a_relapse_within_a_day_is_linked_to_its_resume(rig, annotate, hours, linked):
    out = outage("Kill task failed", rig.time + timedelta(hours=hours))
    await rig.carry_out(await rig.approved())
    found, second = (await annotate(finding("n1", outage=out), finding("n1", outage=out))).findings
    assert second.history == ()
    assert found.history == (('n1 relapsed 3 h after alice had it resumed ("mended").',) if linked else ())
