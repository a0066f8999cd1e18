import csv
import io

import pytest

from bot.ledger import keys
from bot.ledger.entries import Draft, Head, Record
from bot.ledger.export import whole_log, write_csv, write_json_lines
from bot.ledger.recovery import Restoration, restore
from bot.ledger.store import Query
from bot.ledger.verify import verify
from diagnostics.errors import BadInput, CannotAnswer


async def exported(ledger):
    file, end = io.StringIO(), await ledger.head()
    await write_json_lines(whole_log(ledger, end), end, file)
    return file.getvalue()


@pytest.fixture
async def export(ledger):
    for n in range(4):
        writes = (Record("pins", f"k{n}", n), Record("pins", "k1"))
        await ledger.append(Draft(kind="k", text=f"디스크 {n}", nodes=(f"n{n % 2}",), by="U1", writes=writes))
    text = await exported(ledger)
    await ledger.redis.flushall()
    return text


@pytest.mark.parametrize(
    "encode",
    [str.encode, lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"), lambda text: text.encode("utf-16")],
)
async def test_a_restore_rebuilds_entries_indexes_and_state(ledger, export, tmp_path, encode):
    (tmp_path / "f").write_bytes(encode(export))
    assert await restore(ledger, tmp_path / "f") == Restoration(4, end_proved=True)
    assert (await exported(ledger)).splitlines()[1:4] == export.splitlines()[1:]
    assert await ledger.table("pins") == {"k0": 0, "k2": 2, "k3": 3}
    assert [entry.text for entry in await ledger.entries(Query(node="n1", person="U1"))] == ["디스크 1", "디스크 3"]
    assert (await ledger.entries(Query(), last=1))[0].text == "Restored 4 entries from an export."
    assert not (await verify(ledger)).faults


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda text: text.replace(" 2", " 7"), "Line 3: Entry 3 was edited"),
        (lambda text: text.partition("\n")[2], "Line 1: Entry 1 is missing"),
        (lambda text: text + text, "Line 5: Entry 1 is out of order"),
        (lambda text: text[:-20], "Line 4 of"),
        (lambda text: text.replace('"v":1', '"v":"x"'), "Line 1 of .* is not an entry"),
        (lambda text: "\n".join(text.splitlines()[:3]), "not a whole export: it ends at entry 3"),
        (lambda text: text.splitlines()[0], "not a whole export: it ends at entry 1"),
        (lambda text: "", "holds no entries"),
    ],
)
async def test_a_spoilt_export_stores_nothing(ledger, export, tmp_path, spoil, why):
    (tmp_path / "f").write_text(spoil(export))
    with pytest.raises(BadInput, match=why):
        await restore(ledger, tmp_path / "f")
    assert await ledger.redis.dbsize() == 0


async def test_a_restore_overwrites_nothing(ledger, export, tmp_path):
    (tmp_path / "f").write_text(export)
    ledger.last_head.write(Head())  # as on another host
    await ledger.append(Draft(kind="k", text="newer"))
    with pytest.raises(BadInput, match="restore into an empty Redis"):
        await restore(ledger, tmp_path / "f")
    assert [entry.text for entry in await ledger.entries(Query())] == ["newer"]


async def test_a_restore_completes_a_ledger_that_lost_its_end(ledger, tmp_path):
    await ledger.append(Draft(kind="k", text="kept"))
    early = {key: await ledger.redis.dump(key) for key in await ledger.redis.keys()}
    await ledger.append(Draft(kind="k", text="lost"))
    (tmp_path / "f").write_text(await exported(ledger))
    for key, dump in early.items():
        await ledger.redis.restore(key, 0, dump, replace=True)
    assert await restore(ledger, tmp_path / "f") == Restoration(1, end_proved=True)
    assert [entry.text for entry in await ledger.entries(Query(kinds={"k"}))] == ["kept", "lost"]


async def test_an_export_that_does_not_state_its_end_restores_and_says_so(ledger, tmp_path):
    entries = await ledger.append(*(Draft(kind="k", text="t") for _ in range(3)))
    (tmp_path / "f").write_text("".join(f"{entry.line}\n" for entry in entries[:2]))
    await ledger.redis.flushall()
    assert await restore(ledger, tmp_path / "f") == Restoration(2, end_proved=False, lost=1)


@pytest.mark.parametrize(("gone", "why"), [(1, "Entry 2 is missing"), (2, "ends at entry 2, and should end at 3")])
async def test_exporting_a_broken_chain_gives_what_is_left_and_fails(ledger, gone, why):
    await ledger.append(*(Draft(kind="k", text="t") for _ in range(3)))
    file, end = io.StringIO(), await ledger.head()
    await ledger.redis.xdel(keys.STREAM, (await ledger.redis.xrange(keys.STREAM))[gone][0])
    with pytest.raises(CannotAnswer, match=why):
        await write_json_lines(whole_log(ledger, end), end, file)
    assert len(file.getvalue().splitlines()) == 2


async def test_csv_cells_are_never_formulas(ledger):
    texts = ["=1+1", " @SUM(A1)", "-2", "+3", "\t=4", "＝5", 'a,"b"\nc', "\r=6", "\x1b[2J"]
    await ledger.append(*(Draft(kind="k", text=text, by_name=text) for text in texts))
    await write_csv(ledger.scan(Query()), file := io.StringIO(newline=""))
    rows = list(csv.DictReader(io.StringIO(file.getvalue(), newline="")))
    expected = ["'=1+1", "' @SUM(A1)", "'-2", "'+3", "'\t=4", "'＝5", 'a,"b"\nc', "\ufffd=6", "\ufffd[2J"]
    assert [row["text"] for row in rows] == [row["by_name"] for row in rows] == expected
