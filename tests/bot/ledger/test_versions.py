"""What an earlier release has written is read. What a later one has is refused, and never taken for damage."""

import gzip
from pathlib import Path

import pytest

from bot.approvals import requests
from bot.incidents.reports.handover import handovers
from bot.incidents.reports.rca import rca
from bot.ledger import entries
from bot.ledger.connection import LedgerUnavailable
from bot.ledger.durability import check_durability
from bot.ledger.entries import Draft, Record
from bot.ledger.reasons import remembered
from bot.ledger.recovery import restore
from bot.ledger.store import Query
from bot.ledger.verify import verify
from bot.people.directory import TERMINAL
from bot.questions.answering import answer
from bot.questions.table import QUESTIONS
from diagnostics.errors import BadInput
from diagnostics.viewer import UNRESTRICTED
from handlers.slack.approvals.cards import request_layout
from templates.document import document
from templates.markdown import markdown
from tests.bot.incidents.rig import MUNGE, Rig

UPGRADE = "is in format 2, and this drainbot reads format 1; upgrade it"


async def test_a_ledger_of_the_first_release_is_read(ledger, tmp_path):
    """The export must never be made anew: it stands for what sites have stored."""
    (tmp_path / "f").write_bytes(gzip.decompress(Path(__file__).with_name("format-1.jsonl.gz").read_bytes()))
    await restore(ledger, tmp_path / "f")
    first, *_, last, _ = await ledger.entries(Query())
    ledger.now = lambda: last.at
    assert (await verify(ledger)).faults == ()
    assert (await ledger.redis.get("drainbot:head")).startswith(f"1 {last.seq + 1} ")
    assert await ledger.redis.exists("drainbot:ledger", "drainbot:index:node:n1", "drainbot:table:pins") == 3

    report = markdown(document("incidents/rca", rca=await rca(ledger, 1, UNRESTRICTED)))
    for wanted in ("Did you start munged?", "approved by kim", '"Not responding" by slurm', "after each push"):
        assert wanted in report
    [found] = await handovers(ledger, first.at, viewer=UNRESTRICTED)
    handover = markdown(document("incidents/handover", handover=found, most=5))
    for wanted in (
        "1 node out when last seen, 3 new incidents, 2 resolved",
        "Muted",
        "waiting for an RMA",
        "Early warnings",
    ):
        assert wanted in handover
    [waiting] = await requests.open_requests(ledger)
    assert "alice asks to wake n1" in markdown(request_layout("card", waiting, approvers=[]))
    assert [past.reason for past in await remembered(ledger, "lab", ["n1"])] == ["Not responding"]


@pytest.fixture
async def later(ledger):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(entries, "VERSION", 2)
        [entry] = await ledger.append(Draft(kind="k", text="t", writes=(Record("pins", "n1", {"new": "shape"}),)))
    return entry


@pytest.mark.parametrize(
    "use",
    [
        lambda ledger: ledger.append(Draft(kind="k", text="t")),
        lambda ledger: ledger.record("pins", "n1"),
        lambda ledger: ledger.table("pins"),
        verify,
    ],
)
async def test_a_later_ledger_is_neither_read_nor_added_to(ledger, later, use):
    with pytest.raises(LedgerUnavailable, match=UPGRADE):
        await use(ledger)


@pytest.mark.parametrize("head", ["2 in another shape", "damaged"])
async def test_diagnosis_goes_on_without_a_ledger_that_cannot_be_read(ledger, head):
    await ledger.redis.set("drainbot:head", head)
    rig = Rig(ledger)
    rig.system.fail("n1")
    report = await answer(QUESTIONS["why-node"], rig.cluster, "n1", asker=TERMINAL, ledger=ledger)
    assert ([found.cause for found in report.findings], len(report.unread)) == ([MUNGE], 1)


async def test_start_up_warns_of_a_later_ledger(ledger, later):
    assert [check.passed for check in await check_durability(ledger) if UPGRADE in check.text] == [False]


async def test_a_later_export_is_not_restored(ledger, later, tmp_path):
    (tmp_path / "f").write_text(later.line)
    await ledger.redis.flushall()
    with pytest.raises(BadInput, match=f"Line 1 of .* {UPGRADE}"):
        await restore(ledger, tmp_path / "f")
    assert await ledger.redis.dbsize() == 0
