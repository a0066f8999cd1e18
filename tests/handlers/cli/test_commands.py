import json

import pytest

from tests.bot.ledger.servers import RedisServer
from tests.diagnostics.slurm.scene import recording_of
from tests.handlers.cli.program import drainbot, findings, refusal

REPLAY = ["--replay", recording_of("26.05")]


def test_json_keeps_its_contract():
    answer = json.loads(drainbot("drain-report", *REPLAY, "--json").stdout)
    assert (answer["schema"], answer["unread"]) == (1, [])
    [finding] = [each for each in answer["findings"] if each["subjects"] == ["node04"]]
    promised = {"cause": "node.gres-count", "confidence": "confirmed", "outlook": None, "resume": "will-fail"}
    assert finding.items() >= promised.items()
    assert finding["summary"]
    assert finding["evidence"][0].keys() == {"source", "text"}
    assert finding["next_steps"][0].keys() >= {"text", "command", "host", "run_as"}


def test_the_bots_own_log_stays_out_of_the_json_of_a_check(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "toml").write_text(f'state_dir = "{tmp_path}/file"\nclusters.demo.replay = "{REPLAY[1]}"')
    with RedisServer() as redis:
        done = drainbot("check", "--json", "--config", tmp_path / "toml", status=1, REDIS_URL=redis.url)
    assert json.loads(done.stdout)["checks"]["Redis"][-1]["name"] == "State folder"


def test_a_terminal_that_is_not_utf_8_still_gets_its_answer():
    assert "9 of 12 nodes out" in drainbot("drain-report", *REPLAY, PYTHONIOENCODING="ascii").stdout
    assert "디스크" in str(findings("drain-report", *REPLAY, PYTHONIOENCODING="ascii"))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["drain-report", "--config", "/nonexistent"], "/nonexistent cannot be read"),
        (["drain-report", "n[1-", *REPLAY], "not a node name"),
        (["serve"], "SLACK_APP_TOKEN is not set"),
    ],
)
def test_wrong_input_gets_a_sentence_and_status_2(words, complaint):
    assert complaint in refusal(*words, status=2)
