"""A head node that answers from text, for what is slow to stage on the sandbox."""

from datetime import UTC, datetime, timedelta

from diagnostics.parallelcluster.head import read_head
from diagnostics.parallelcluster.version import Version
from diagnostics.slurm.client.nodes import Node
from diagnostics.transport.commands import Output

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)


class Canned:
    """`replies` gives stdout by command id, or by a log's name. Every other call times out."""

    def __init__(self, replies):
        self.replies, self.asked = replies, []

    async def run(self, calls, host=None):
        names = [dict(call.args).get("name", call.command.id) for call in calls]
        self.asked += names
        return [
            Output(source=name, at=NOW, status=0, stdout=self.replies[name])
            if name in self.replies
            else Output(source=name, at=NOW, status=None, stderr="no answer")
            for name in names
        ]


def line(minutes_ago, level, message):
    return f"{NOW - timedelta(minutes=minutes_ago):%F %T},042 - [slurm_plugin.x:y] - {level} - {message}\n"


def status(minutes_ago, fleet):
    return line(minutes_ago, "INFO", f"Current compute fleet status: {fleet}")


async def head_with(replies):
    return await read_head(Canned(replies), Version(3, 13, 1))


def node(state, reason="", name="gpu-dy-p4-1"):
    base, *flags = state.split("+")
    return Node(name=name, base=base, flags=frozenset(flags), reason=reason, since=NOW, partitions=("gpu",))
