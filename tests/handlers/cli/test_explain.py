import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from diagnostics.errors import BadInput
from handlers.cli.main import app

SKEW = "error: Munge decode failed: Rewound credential\n"


def explain(*words, stdin=""):
    result = CliRunner().invoke(app, ["explain", "--json", *map(str, words)], input=stdin, catch_exceptions=False)
    return json.loads(result.stdout)


def test_standard_input_needs_no_slack_ssh_or_redis_library():
    program = (
        "import sys; from handlers.cli.main import app; app(['explain'], standalone_mode=False); "
        "print({'slack_sdk', 'slack_bolt', 'asyncssh', 'redis', 'aiohttp'} & sys.modules.keys())"
    )
    said = subprocess.run(
        [sys.executable, "-c", program], input=SKEW, capture_output=True, text=True, check=True
    ).stdout
    assert "Clocks differ" in said
    assert said.endswith("set()\n")


def test_a_folder_is_walked_and_what_is_no_text_is_reported(tmp_path):
    (tmp_path / "logs/node02").mkdir(parents=True)
    (tmp_path / "logs/node02/slurmd.log").write_text(SKEW)
    (tmp_path / "logs/screen.png").write_bytes(b"\x89PNG")
    os.mkfifo(tmp_path / "logs/pipe")
    answer = explain(tmp_path / "logs")
    assert answer["findings"][0]["evidence"][0]["source"] == "logs/node02/slurmd.log"
    assert [(each["source"], each["why"]) for each in answer["unread"]] == [("logs/screen.png", "it is not text")]


def test_a_missing_file_and_an_empty_folder_are_refused(tmp_path):
    with pytest.raises(BadInput, match=r"gone\.log does not exist"):
        explain(tmp_path / "gone.log")
    with pytest.raises(BadInput, match="no readable files"):
        explain(tmp_path)


def test_the_settings_name_the_sites_signatures(tmp_path):
    (tmp_path / "own.toml").write_text('["munge.clock-skew"]\nrunbook = "https://wiki.example.org/time"')
    (tmp_path / "drainbot.toml").write_text(f'signatures = "{tmp_path}/own.toml"')
    answer = explain("--config", tmp_path / "drainbot.toml", stdin=SKEW)
    assert answer["findings"][0]["runbook"] == "https://wiki.example.org/time"
