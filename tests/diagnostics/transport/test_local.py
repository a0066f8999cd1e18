import shutil
import subprocess

import pytest

from diagnostics.errors import BadInput
from diagnostics.transport.commands import WORD
from diagnostics.transport.local import Local
from diagnostics.transport.script import Batch
from tests.diagnostics.transport.scripts import call, command


async def test_each_call_keeps_its_own_status_and_streams():
    failed, fine = await Local().run([call("echo out; echo err >&2; exit 3"), call(r"printf 'a\n\n'")])
    assert (failed.status, failed.stdout, failed.stderr, failed.why) == (3, "out\n", "err", "err")
    assert (fine.ok, fine.stdout) == (True, "a\n\n")


async def test_calls_run_side_by_side(tmp_path):
    waits = call(f"until [ -e {tmp_path}/go ]; do sleep 0.01; done")
    assert all(output.ok for output in await Local().run([waits, call(f"touch {tmp_path}/go")]))


async def test_a_process_that_outlives_its_deadline_holds_up_nothing():
    stuck, other = await Local().run([call("setsid sleep 6 & wait", seconds=1), call("echo fine")])
    assert (stuck.status, stuck.why, other.stdout) == (None, "no answer in 1 s", "fine\n")


async def test_the_bots_secrets_are_not_passed_on(monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-secret")
    assert "xoxb" not in (await Local().run([call("env")]))[0].stdout


@pytest.mark.parametrize("shell", [["sh"], ["bash", "--posix"]])
def test_a_reply_cut_at_any_byte_is_never_taken_for_a_whole_one(shell):
    batch = Batch([call("echo one; echo two"), call("echo three")], None)
    reply = subprocess.run([*shell, "-s"], input=batch.script(), capture_output=True, check=True).stdout
    whole = ["one\ntwo\n", "three\n"]
    assert [output.stdout for output in batch.outputs(reply, "cut")] == whole
    for end in range(len(reply)):
        assert [(output.status, output.stdout) for output in batch.outputs(reply[:end], "cut")] == [(None, "")] * 2


def test_a_call_whose_frame_is_missing_is_not_given_the_next_ones():
    batch = Batch([call("echo one"), call("echo two")], None)
    reply = subprocess.run(["sh", "-s"], input=batch.script(), capture_output=True, check=True).stdout
    assert [output.why for output in batch.outputs(reply[reply.index(b"][") + 1 :], "lost")] == ["lost", "lost"]


def test_a_script_cut_short_runs_nothing(tmp_path):
    script = Batch([call(f"touch {tmp_path}/ran"), call("true")], None).script()
    subprocess.run(["sh", "-s"], input=script[: script.rindex(b" |\n")], capture_output=True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("value", ["", "-f", "a b", "a;id", "a\n", "$(id)"])
def test_an_argument_outside_its_pattern_is_refused(value):
    with pytest.raises(BadInput, match="not a valid node"):
        command("true", {"node": WORD})(node=value)


@pytest.mark.parametrize("shell", ["dash", "bash"])
async def test_a_deadline_costs_no_other_call_its_answer(shell, tmp_path):
    (tmp_path / "sh").symlink_to(shutil.which(shell))
    late, large = "sleep 2.5; echo late", "head -c 900000 /dev/zero | tr '\\0' x"
    scripts = [(late, 9), ("sleep 9", 1), (large, 1), ("trap '' TERM; sleep 9", 2), ("echo soon", 1), ("echo ok", 2)]
    outputs = await Local(str(tmp_path)).run([call(script, seconds=seconds) for script, seconds in scripts])
    assert [output.stdout if output.ok else output.why for output in outputs] == [
        *("late\n", "no answer in 1 s", "x" * 900_000, "no answer in 2 s", "soon\n", "ok\n")
    ]


async def test_a_calls_arguments_reach_no_other_call():
    named = command('echo "$node"', {"node": WORD})(node="n1")
    assert [output.stdout for output in await Local().run([named, call('echo "$node"')])] == ["n1\n", "\n"]
