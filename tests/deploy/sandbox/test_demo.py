import signal
import subprocess
import sys
from itertools import takewhile

from deploy.sandbox.demo.stack import demo_stack


async def test_without_a_cluster_the_recording_is_served_read_only(tmp_path):
    async with demo_stack(tmp_path, None, ack_seconds=30) as (slack, _):
        await slack.alice.command("/drain-report")
        report = await slack.message("4 of 8 nodes out")
        assert "Resume…" not in report.buttons
        await slack.alice.command("/why-node node[02-03]")
        await slack.message("chown munge")
        assert slack.violations == []


def test_the_demo_prints_two_answers_and_cleans_up_on_ctrl_c(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("d")
    command = [sys.executable, "-m", "deploy.sandbox.demo", "--recorded"]
    with subprocess.Popen(["env", f"TMPDIR={scratch}", *command], stdout=subprocess.PIPE, text=True) as demo:
        printed = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
        demo.send_signal(signal.SIGINT)
    assert all(text in printed for text in ["4 of 8 nodes out", "will never start", "http://127.0.0.1:"])
    assert (demo.returncode, list(scratch.iterdir())) == (0, [])
