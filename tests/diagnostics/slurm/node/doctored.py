"""What the sandbox cannot stage: a real recording, with the output of some probes replaced."""

from dataclasses import replace

from diagnostics.slurm.node.answer import why_node
from diagnostics.transport.replay import Replay
from tests.diagnostics.slurm.node.scenes import RECORDINGS

GRES_REASON = "gres/gpu count reported lower than configured (1 < 2)"
HANGS = object()


class Doctored:
    """node04, which is drained and has recovered. A change is a probe's new stdout, or a function of its output."""

    def __init__(self, changes):
        self._replay, self._changes = Replay.load(RECORDINGS / "26.05" / "gpu-drained.json.gz"), changes

    async def run(self, calls, host=None):
        outputs = await self._replay.run(calls, host)
        return [self._doctor(call.command.id, output, host) for call, output in zip(calls, outputs, strict=True)]

    def _doctor(self, probe, output, host):
        about_peers = host != "node04" if host else probe == "slurm.nodes" and "node04" not in output.stdout
        change = None if about_peers else self._changes.get(probe if host else f"login:{probe}")
        if change is HANGS:
            return replace(output, status=None, stdout="", stderr="no answer in 20 s")
        if change is None:
            return output
        changed = change(output) if callable(change) else change
        return replace(output, status=0, stdout=changed, stderr="") if isinstance(changed, str) else changed


def swap(old, new, count=-1):
    def change(output):
        assert old in output.stdout
        return output.stdout.replace(old, new, count)

    return change


def fails(stderr):
    return lambda output: replace(output, status=1, stdout="", stderr=stderr)


async def verdict(changes, remembered=()):
    first = (await why_node(Doctored(changes), "node04", remembered)).findings[0]
    return first.cause, first.resume, first.summary
