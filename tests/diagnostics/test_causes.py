import subprocess
import tomllib
from pathlib import Path

import pytest

from diagnostics import causes
from diagnostics.causes import catalogue, fill_step, holes, parse_cause
from diagnostics.findings import Step

CAUSE = parse_cause(
    "test.cause",
    {
        "title": "A title",
        "meaning": "A meaning.",
        "repair": [{"text": "Mend it.", "command": "chown munge: {path}", "host": "{subjects}", "run_as": "root"}],
        "says": {"file": {"summary": "{subjects}: root owns {path}."}},
    },
)


def test_values_are_plain_in_sentences_and_quoted_in_commands():
    finding = CAUSE.finding(["n1", "n2"], "file", {"path": "/a b;{subjects}"})
    assert finding.summary == "n[1-2]: root owns /a b;{subjects}."
    assert finding.next_steps == (Step("Mend it.", "chown munge: '/a b;{subjects}'", "n[1-2]", "root"),)


def test_a_command_that_cannot_be_completed_is_left_out():
    assert CAUSE.finding([]).next_steps == (Step("Mend it.", None, None, "root"),)


def test_a_sentence_with_a_hole_is_a_bug():
    with pytest.raises(KeyError):
        CAUSE.finding(["n1"], "file")


def test_every_cause_can_be_told_without_values_and_names_real_symptoms():
    for cause in catalogue().values():
        assert cause.finding([]).detail == cause.meaning
        assert set(cause.symptoms) <= catalogue().keys() - {cause.id}, cause.id


def test_the_ranking_names_each_cause_once_and_nothing_else():
    ranking = tomllib.loads(Path(causes.__file__).with_name("ranking.toml").read_text())
    named = [name for name in ranking["order"] if not name.endswith(("*", "hints"))]
    assert len(named) == len(set(named))
    assert {*named, *ranking["only_symptoms"]} <= catalogue().keys()


def test_a_cause_ranks_before_its_symptoms():
    known = catalogue()
    pairs = {(cause.id, symptom) for cause in known.values() for symptom in cause.symptoms}
    # In these pairs the symptom is the more telling of the two.
    assert {pair for pair in pairs if known[pair[0]].depth >= known[pair[1]].depth} == {
        ("config.not-found", "net.name-resolution"),
        ("munge.not-running", "munge.overloaded"),
        ("net.name-resolution", "node.unreachable"),
        ("node.not-responding", "rpc.zero-bytes"),
        ("node.slurmd-down", "node.reboot-timeout"),
    }


def test_every_command_in_the_catalogue_is_valid_shell():
    steps = [
        step
        for cause in catalogue().values()
        for group in [[cause.confirm], cause.repair, *(wording.steps or () for wording in cause.says.values())]
        for step in group
        if step and step.command
    ]
    commands = [fill_step(step, dict.fromkeys(holes(step.text + step.command), "x y")).command for step in steps]
    checked = subprocess.run(["bash", "-n"], input="\n".join(commands), text=True, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, "")
