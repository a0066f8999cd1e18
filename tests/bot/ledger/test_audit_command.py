import asyncio
import csv
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import structlog
import typer
from typer.testing import CliRunner

from bot.ledger import keys
from bot.ledger.entries import Draft
from diagnostics.errors import BadInput, CannotAnswer
from handlers.cli.audit import audit

app = typer.Typer()
app.command()(audit)


async def run(*words):
    try:
        return await asyncio.to_thread(CliRunner().invoke, app, list(map(str, words)), catch_exceptions=False)
    finally:
        structlog.reset_defaults()


async def texts(*words):
    return [entry["text"] for entry in json.loads((await run(*words, "--json")).stdout)["entries"]]


@pytest.fixture
async def entries(ledger, shared_redis, monkeypatch, tmp_path):
    monkeypatch.setenv("DRAINBOT_STATE_DIR", str(tmp_path))
    monkeypatch.setenv("REDIS_URL", shared_redis.url)
    stored = []
    for days, node, name in ((9, "n1", "kim"), (2, "n2", "lee"), (0, "n3", "kim")):
        ledger.now = lambda days=days: datetime.now(UTC) - timedelta(days=days)
        text = f"[bold]{node}\x1b[2J"
        stored += await ledger.append(Draft(kind="k", text=text, nodes=(node,), by="U1", by_name=name))
    return [entry.text for entry in stored]


async def test_by_node_person_and_time(entries):
    assert await texts("n[1-2]") == await texts("--until", "1d") == entries[:2]
    assert await texts("--person", "@kim", "--since", "1w") == await texts("--last", 1) == entries[2:]
    assert await texts("--since", "2001-02-03") == entries
    assert "[bold]n2\\x1b[2J" in (await run("`n2`")).stdout
    assert "Older entries are left out" in (await run("--last", 1)).stdout
    assert [row["nodes"] for row in csv.DictReader((await run("n2", "--export", "csv")).stdout.splitlines())] == ["n2"]


async def test_a_word_that_is_a_person_means_the_same_in_an_export(entries):
    exported = [json.loads(line)["text"] for line in (await run("kim", "--export", "jsonl")).stdout.splitlines()]
    assert exported == await texts("kim") == [entries[0], entries[2]]


async def test_an_empty_answer_says_which_words_it_took_for_nodes(entries):
    assert 'I looked for nodes or jobs named "today".' in " ".join((await run("kim", "today")).stdout.split())
    assert "I looked" not in (await run("--until", "2001-02-03")).stdout


async def test_verify_sets_the_exit_status(entries, ledger):
    assert ((result := await run("--verify")).exit_code, "whole: 3 entries" in result.stdout) == (0, True)
    await ledger.redis.xtrim(keys.STREAM, maxlen=2, approximate=False)
    result = await run("--verify", "--json")
    assert (result.exit_code, json.loads(result.stdout)["faults"]) == (1, ["Entry 1 is missing."])


async def test_verify_tells_could_not_check_from_tampered(monkeypatch, tmp_path):
    monkeypatch.setenv("REDIS_URL", f"unix://{tmp_path}/nobody")
    result = await run("--verify")
    assert (result.exit_code, result.stderr.startswith("Could not check")) == (3, True)


async def test_a_redis_that_came_back_empty_is_not_whole_until_the_loss_is_accepted(entries, ledger):
    assert (await run("--verify")).exit_code == 0
    await ledger.redis.flushall()
    result = await run("--verify", "--json")
    assert json.loads(result.stdout)["faults"] == ["Redis has lost entries (it is empty, and entry 3 is gone)."]
    assert "lost entries" in (await run()).stdout
    with pytest.raises(CannotAnswer, match="lost entries"):
        await run("--export", "jsonl")
    assert "accepted that Redis has lost entries" in (await run("--accept-loss")).stdout
    assert (await run("--verify")).exit_code == 0


async def test_a_stored_secret_is_masked_when_shown_and_kept_in_a_backup(entries, ledger):
    secret = "password=Zx9fK2mQ7vLp"
    draft = Draft(kind="k", text=secret, data={"before": [{"reason": secret}]})
    assert "Zx9f" not in (await ledger.append(draft))[0].line
    with pytest.MonkeyPatch.context() as as_released:
        as_released.setattr("bot.ledger.entries.mask_all", lambda value: value)
        await ledger.append(replace(draft, id="earlier"))
    for words in ([], ["--json"], ["--export", "csv"]):
        shown = (await run(*words)).stdout
        assert ("password=[masked]" in shown, "Zx9f" in shown) == (True, False)
    assert secret in (await run("--export", "jsonl")).stdout


async def test_an_export_moves_the_log_to_a_private_redis(entries, tmp_path, monkeypatch):
    (tmp_path / "f").write_text((await run("--export", "jsonl")).stdout)
    monkeypatch.delenv("REDIS_URL")
    monkeypatch.setenv("DRAINBOT_STATE_DIR", str(tmp_path / "state"))
    with pytest.raises(CannotAnswer, match="There is no audit log in"):
        await run()
    assert (await run("--restore", tmp_path / "f")).stdout == "Restored 3 entries.\n"
    assert await texts("n1") == entries[:1]


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["--since", "yesterday"], "is not a time"),
        (["--since", "9" * 30 + "d"], "is not a time"),
        (["n1;id"], "not a node name"),
        (["n1", "--verify"], "whole log"),
        (["--hash", "c41a"], "64 digits"),
        (["--verify", "--export", "csv"], "only one of"),
        (["--restore", "/no/such/file"], "cannot be read"),
    ],
)
async def test_wrong_usage(entries, words, why):
    with pytest.raises(BadInput, match=why):
        await run(*words)
