import pytest

from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.transport.commands import Barrier, Unreachable
from diagnostics.transport.local import Local
from diagnostics.transport.replay import Recorder, Replay
from tests.diagnostics.transport.scripts import command

ECHO = command('printf "%s$mark" "$text"; echo warning >&2', {"text": ".*"})
TOKEN = "xoxb-" + "1234567890-abcdefghijklmnopqrst"
FORMAT_1 = """{"drainbot_recording": 1, "kind": "slurm",
 "replies": [{"host": null, "id": "test.script", "args": {"text": "a"}, "at": "2026-12-25T07:00:00Z", "status": 0,
              "stdout": "a\\u0000", "stderr": ""}],
 "unreachable": [{"host": "node1", "barrier": "no-answer", "message": "node1 does not answer SSH."}]}"""


@pytest.mark.parametrize("name", ["calls.json", "calls.json.gz"])
async def test_a_replay_gives_what_was_recorded_with_its_time(tmp_path, name):
    recorder = Recorder(Local(), "slurm")
    calls = [ECHO(text="디스크"), ECHO(text="b")]
    outputs = await recorder.run(calls)
    recorder.save(tmp_path / name)
    assert await Replay.load(tmp_path / name).run(calls) == outputs


@pytest.mark.parametrize("was_there", [False, True])
def test_a_recording_is_readable_by_its_owner_alone(tmp_path, was_there):
    if was_there:
        (tmp_path / "calls.json").touch(0o644)
    Recorder(Local(), "slurm").save(tmp_path / "calls.json")
    assert (tmp_path / "calls.json").stat().st_mode & 0o777 == 0o600


async def test_secrets_are_not_recorded(tmp_path):
    recorder = Recorder(Local(), "slurm")
    await recorder.run([ECHO(text=TOKEN)])
    recorder.save(tmp_path / "calls.json")
    assert TOKEN not in (tmp_path / "calls.json").read_text()
    assert (await Replay.load(tmp_path / "calls.json").run([ECHO(text=TOKEN)]))[0].stdout.endswith("\0")


async def test_format_1_opens_and_what_it_lacks_is_unread(tmp_path):
    (tmp_path / "calls.json").write_text(FORMAT_1)
    replay = Replay.load(tmp_path / "calls.json")
    held, missing = await replay.run([ECHO(text="a"), ECHO(text="b")])
    assert (held.stdout, missing.status, missing.why) == ("a\0", None, "not in the recording")
    for host, barrier in [("node1", Barrier.NO_ANSWER), ("node2", Barrier.NO_ACCESS)]:
        with pytest.raises(Unreachable) as caught:
            await replay.run([ECHO(text="a")], host)
        assert caught.value.barrier == barrier
    with pytest.raises(CannotAnswer, match="nothing can be changed"):
        await replay.run([command("true", changes=True)()])


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (FORMAT_1[:100].encode(), "not a whole"),
        (b"[]", "not a whole"),
        (b"\x1f\x8b\x08", "cannot be read"),
        (FORMAT_1.replace(": 1,", ": 2,").encode(), "format 2; upgrade"),
    ],
)
def test_a_file_that_is_no_recording_is_refused(tmp_path, data, complaint):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(BadInput, match=complaint):
        Replay.load(tmp_path / "file")
