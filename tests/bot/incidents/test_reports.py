"""Memory, early warnings, the handover and the RCA."""

import asyncio
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import structlog
from pydantic import ValidationError
from typer.testing import CliRunner

from bot.approvals.executor import Executor
from bot.incidents.history import history
from bot.incidents.notes import add_note
from bot.incidents.records import IncidentEvent
from bot.incidents.reports.handover import call_if_due, handovers
from bot.incidents.reports.rca import rca
from bot.incidents.watch.sweep import sweep
from bot.people.directory import TERMINAL
from bot.questions.answering import answer
from bot.questions.table import QUESTIONS
from bot.settings.incidents import IncidentSettings
from diagnostics.errors import BadInput
from diagnostics.findings import Finding, Outlook
from diagnostics.viewer import UNRESTRICTED
from handlers.cli.main import app
from templates.document import document
from templates.markdown import markdown
from tests.bot.approvals.rig import Rig as Gate
from tests.bot.incidents.rig import KIM, LEE, MUNGE, START, finding


async def fail_and_mend(rig, nodes="n1", hours=1):
    rig.system.fail(nodes)
    rig.system.show(nodes, "down*", "Not responding", "slurm")
    await rig.poll(2, minutes=hours * 20)
    rig.system.mend(nodes)
    await rig.poll(1, minutes=hours * 20)
    await rig.poll(1)


def gate_of(rig, **changes):
    gate = Gate(rig.ledger)
    gate.cluster.name, gate.executor = "hpc1", Executor(rig.ledger, {"hpc1": gate.cluster})
    gate.cluster.actions = {"wake": replace(gate.cluster.actions["wake"], **changes)}
    rig.ledger.now = lambda: rig.time
    return gate


async def test_reports_say_how_often_a_node_has_failed_and_what_fixed_it(rig):
    for days in (31, 2, 2):
        await fail_and_mend(rig)
        await rig.poll(1, days=days)
    rig.system.fail("n[1-2]")
    await rig.poll()
    [found] = (await answer(QUESTIONS["why-node"], rig.cluster, "n[1-2]", asker=TERMINAL, ledger=rig.ledger)).findings
    assert found.history == (
        "n1: third time in 30 days, last fixed by a resume outside drainbot (incident 3: munged is not running).",
    )
    assert await history(rig.ledger, "hpc1", ["n2"]) == []


async def test_an_early_warning_is_given_once_a_week_and_not_for_a_node_that_is_out(rig):
    rig.system.fail("n9")
    await rig.poll(1)
    rig.system.warnings = [finding("munge.clock-drift", ["n1"]), finding("config.mismatch", ["n9"])]
    rig.system.warnings.append(Finding(cause="pcluster.protected-mode", subjects=(), summary="All is protected."))
    rig.system.stuck = [
        Finding(cause="job.x", subjects=(job,), summary=f"Job {job}: {outlook}.", outlook=outlook)
        for job, outlook in (("7", Outlook.NEVER), ("8", Outlook.WAITING))
    ]
    for days, said in ((0, 3), (6, 3), (2, 6), (1, 6)):
        rig.time += timedelta(days=days)
        await sweep(rig.ledger, rig.cluster, 0)
        assert len(texts := await rig.texts(IncidentEvent.WARNING)) == said
    assert set(texts) == {
        "Early warning: All is protected.",
        "Early warning: Job 7: never.",
        "Early warning: A clock is drifting toward MUNGE's limit on n1.",
    }


async def test_the_handover_counts_only_the_hours_inside_its_period(rig):
    await fail_and_mend(rig, "n[1-2]", hours=3)  # out for the first three hours
    rig.system.drain("n3")
    await rig.poll(2, hours=1)
    await add_note(rig.ledger, LEE, 2, "part ordered")
    [found] = await handovers(rig.ledger, START + timedelta(hours=1, seconds=30), viewer=UNRESTRICTED)
    assert (found.losses.node_hours, found.losses.gpu_hours, found.losses.deliberate_node_hours) == (6, 24, 2)
    assert (found.new, [one.number for one in found.fixed], found.out_now) == ((1, 2), [1], 1)
    assert [one.incident.note for one in found.unfinished] == ['lee noted "part ordered"']
    assert found.chart == (2,) * 12 + (1,) * 12
    text = markdown(document("incidents/handover", handover=found, most=5))
    assert "6.0 node-hours (2.0 on purpose) and 24.0 GPU-hours" in text
    assert 'n3 drained: "PSU swap" by kim' in text


async def test_an_approved_action_is_credited_and_the_paperwork_names_who_approved_it(rig):
    gate = gate_of(rig)
    gate.configure(self_approval=True)
    rig.system.show("n[1-2]", "down", "fault 1", "root")
    await rig.poll()
    request = await gate.ask("n1", by=KIM, note="new PSU")
    await gate.approvals.approve(KIM, request.id, "night shift")
    await gate.carry_out(request)
    await gate.ask("n2")
    rig.system.mend("n1")
    await rig.poll()

    assert await rig.texts(IncidentEvent.RESUMED) == []
    assert await rig.texts(IncidentEvent.BACK) == ['n1 came back into service, after kim\'s wake ("new PSU").']
    [found] = await handovers(rig.ledger, START, viewer=UNRESTRICTED)
    text = markdown(document("incidents/handover", handover=found, most=5))
    assert "alice asks to wake n2" in text
    assert "OVERRIDE: kim approved their own request" in text
    [step] = (await rca(rig.ledger, 1, UNRESTRICTED)).recoveries
    assert (step.approved_by, step.override, step.commands) == ("kim", True, ("wake n1",))
    assert step.before == ('n1: out, "fault 1" by root',)


async def test_a_resume_in_a_shell_is_not_put_down_to_an_approved_action_of_another_kind(rig):
    gate = gate_of(rig, returns_to_service=False)
    rig.system.show("n1", "drained", "fault 1", "root")
    await rig.poll()
    await gate.carry_out(await gate.approved())
    rig.system.mend("n1")
    await rig.poll()
    [text] = await rig.texts(IncidentEvent.RESUMED)
    assert 'That erased: drained, "fault 1" by root' in text
    assert (await rig.incidents())[0].fix == 'alice\'s wake ("mended"), then a resume outside drainbot'


async def test_a_finding_about_the_whole_cluster_is_in_the_diagnosis_and_the_rca(rig):
    rig.system.general = [Finding(cause="pcluster.protected-mode", subjects=(), summary="All is protected.")]
    rig.system.show("n1")
    await rig.poll()
    assert await rig.texts(IncidentEvent.DIAGNOSED) == ["Diagnosis: All is protected."]
    assert [found.summary for found in (await rca(rig.ledger, 1, UNRESTRICTED)).causes] == ["All is protected."]


async def test_a_handover_refuses_a_period_or_a_cluster_that_it_cannot_cover(rig):
    for since, cluster in ((START - timedelta(days=40), ""), (START + timedelta(days=1), ""), (START, "hpc9")):
        with pytest.raises(BadInput):
            await handovers(rig.ledger, since, cluster, viewer=UNRESTRICTED)


async def test_a_scheduled_handover_is_called_once_at_local_time_across_a_clock_change(rig):
    settings = IncidentSettings(handover_at=["8:00", "20:00"], time_zone="Europe/Berlin")
    for day, hour, minute in ((28, 6, 59), (28, 7, 0), (28, 7, 1), (28, 23, 0), (29, 6, 0)):
        rig.time = datetime(2026, 3, day, hour, minute, tzinfo=UTC)
        await call_if_due(rig.ledger, settings)
    assert [text.split()[3] for text in await rig.texts(IncidentEvent.HANDOVER)] == [
        "2026-03-28T07:00:00Z",
        "2026-03-29T06:00:00Z",
    ]


@pytest.mark.parametrize(
    "table", [{"time_zone": "Mars/Olympus"}, {"time_zone": "../x"}, {"handover_at": "25:00"}, {"on_call": "@oncall"}]
)
def test_settings_that_are_refused(table):
    with pytest.raises(ValidationError, match="is not"):
        IncidentSettings(**table)


async def test_the_rca_states_its_own_incident_and_keeps_peoples_text_inert(rig):
    await fail_and_mend(rig)
    await rig.poll(1, days=2)
    await fail_and_mend(rig, "n[1-2]")
    await add_note(rig.ledger, KIM, 2, "see | [this](http://x) <img>\n# loud")
    await add_note(rig.ledger, LEE, 2, "Prevent: alert on munged")
    rig.system.drain("n1", "later, and unrelated")
    await rig.poll()
    facts = await rca(rig.ledger, 2, UNRESTRICTED)
    assert ([one.cause for one in facts.causes], facts.losses.node_hours) == ([MUNGE], 2)
    assert [moment.text for moment in facts.prevention] == ["alert on munged"]
    text = markdown(document("incidents/rca", rca=facts))
    headings = [line.removeprefix("## ") for line in text.splitlines() if line.startswith("#")]
    assert headings[1:] == ["Impact", "Root cause", "Timeline", "Recovery", "Notes", "Prevention"]
    for wanted in ("All times are in UTC", "inactive (dead)", "Not the first fault of n1: incident 1", r"\[this\]"):
        assert wanted in text
    assert "unrelated" not in text


async def test_the_rca_of_an_open_incident_says_so_and_folds_its_flaps(rig):
    rig.system.node_access = False
    for _ in range(5):
        rig.system.fail("n1")
        await rig.poll()
        rig.system.hide("n1")
        await rig.poll(1)
    text = markdown(document("incidents/rca", rca=await rca(rig.ledger, 1, UNRESTRICTED)))
    for wanted in ("provisional", "Not established", "permission denied", "re-entered service 6 more times"):
        assert wanted in text


async def test_the_terminal_commands(rig, shared_redis, request):
    request.addfinalizer(structlog.reset_defaults)
    rig.time = datetime.now(UTC) - timedelta(hours=2)
    await fail_and_mend(rig)

    async def run(line):
        return await asyncio.to_thread(CliRunner().invoke, app, line, env={"REDIS_URL": shared_redis.url})

    assert json.loads((await run("handover --json")).stdout)["handovers"][0]["losses"]["node_hours"] == 1
    assert "n1: munged is not running\nIncident 1" in (await run("handover --since 3h")).stdout
    assert (await run("rca '#1'")).stdout.startswith("# Incident 1 on hpc1")
    assert json.loads((await run("rca 1 --json")).stdout)["rca"]["causes"][0]["cause"] == MUNGE
    assert "There is no incident 9" in str((await run("rca 9")).exception)
    assert "is not an incident's number" in str((await run("rca latest")).exception)
