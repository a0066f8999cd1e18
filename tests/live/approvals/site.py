"""Real bots between the local Slack, a real Redis and the sandbox, whose `scontrol` is counted and can be held."""

import asyncio
import json
import re
from contextlib import AsyncExitStack

from bot.ledger.store import Query, open_ledger
from bot.ledger.verify import verify
from bot.settings import load_settings
from deploy.sandbox.bot import Bot
from handlers.slack.manifest import manifest
from tests.bot.ledger.sentinels import PASSWORD, free_port
from tests.bot.ledger.servers import eventually

SECONDS = 120  # for anything to happen on a loaded machine
FOLDER = "/var/tmp/wrapped"
# With a file hold.STEP in its folder, it makes held.STEP and waits there until the first is gone.
WRAPPER = f"""#!/bin/sh
hold() {{ [ -e hold.$1 ] && touch held.$1; while [ -e hold.$1 ]; do sleep 0.1; done; }}
cd {FOLDER}
PATH=${{PATH#{FOLDER}:}}
[ "$1" = update ] || {{ hold read; exec scontrol "$@"; }}
echo "$*" >> commands
hold command
scontrol "$@"; status=$?
hold reply
exit $status
"""


def prepare(cluster):
    cluster.grant_admin()
    cluster.grant_journal()
    script = f"mkdir -m 777 {FOLDER}; cat > {FOLDER}/scontrol <<'END'\n{WRAPPER}END\nchmod 755 {FOLDER}/scontrol"
    cluster.run("ctl", script)
    if cluster.gated:
        cluster.install_gate(search_path=FOLDER, root_reads=False)


class Site(AsyncExitStack):
    def __init__(self, cluster, slack, redis, folder):
        super().__init__()
        self.cluster, self.slack, self.redis, self.folder = cluster, slack, redis, folder
        self.redis_url = redis.url
        self.bots, self._urls = [], []

    async def start(self, http=False, slack_settings="", cluster_settings="", actions=("resume", "drain"), **approvals):
        """One more replica."""
        settings, port = self.folder / f"bot{len(self.bots)}.toml", free_port()
        approvals = {"approvers": ["S0ONCALL"]} | approvals
        lines = [
            f'state_dir = "{self.folder}/state"',
            f'[slack]\nmode = "{"http" if http else "socket"}"\n{slack_settings}',
            f'[http]\nlisten = "127.0.0.1:{port}"' if http else "",
            "[approvals]",
            *(f"{key} = {json.dumps(value)}" for key, value in approvals.items()),
            f'[clusters.lab]\nssh = "ctl"\nssh_config = "{self.cluster.ssh_config}"',
            f'slurm_bin = "{FOLDER}"\nactions = {json.dumps(actions)}\n{cluster_settings}',
            f'action_key = "{self.cluster.action_key}"' if self.cluster.action_key else "",
        ]
        settings.write_text("\n".join(lines))
        self.slack.install(manifest(load_settings(settings)))
        env = self.slack.env | ({"REDIS_URL": self.redis_url} if self.redis_url else {})
        self.bots.append(await self.enter_async_context(Bot(settings, env)))
        if http:
            self._urls.append(f"http://127.0.0.1:{port}/slack/events")
            self.slack.deliver_to(*self._urls)
        else:
            await self.slack.connected(sum(bot.process.returncode is None for bot in self.bots), within=SECONDS)
        return self.bots[-1]

    # The cluster

    async def shell(self, line):
        return await asyncio.to_thread(self.cluster.run, "ctl", line)

    async def drain(self, nodes, reason="PSU swap, OPS-42"):
        await self.shell(f"scontrol update NodeName={nodes} State=DRAIN Reason='{reason}'")

    async def state(self, node):
        return await asyncio.to_thread(self.cluster.node_state, node)

    async def hold(self, step):
        await self.shell(f"touch {FOLDER}/hold.{step}")

    async def held(self, step):
        await asyncio.to_thread(self.cluster.wait_for, "ctl", f"test -e {FOLDER}/held.{step}")

    async def release(self, step="*"):
        await self.shell(f"rm -f {FOLDER}/hold.{step} {FOLDER}/held.{step}")

    async def resumed(self):
        """The node of each command that reached scontrol."""
        return re.findall(r"NodeName=(\S+) State=RESUME", await self.shell(f"cat {FOLDER}/commands; true"))

    async def reset(self):
        await self.shell(f"rm -f {FOLDER}/commands {FOLDER}/h*ld.*; scontrol update NodeName=ALL State=UNDRAIN")

    # Slack

    async def message(self, text="", **conditions):
        return await self.slack.message(text, within=SECONDS, **conditions)

    async def shows(self, message, text):
        try:
            await self.slack.until(lambda: text in message.text, within=SECONDS)
        except Exception as error:
            raise AssertionError(f"{text!r} never appeared in:\n{message.text}") from error

    async def fill_in(self, user, note="mended", seeing="drained"):
        """Sends the form once it shows `seeing`, and returns the card."""
        before = len(self.slack.messages(button="Deny"))
        assert await user.submit(await user.modal(seeing, within=SECONDS), note=note) == {}
        return (await self.slack.until(lambda: self.slack.messages(button="Deny")[before:], within=SECONDS))[-1]

    async def ask(self, nodes, user=None, action="resume", **form):
        user = user or self.slack.alice
        await user.command(f"/drainbot {action} {nodes}")
        return await self.fill_in(user, **form)

    async def refused(self, user, card, button, text):
        """Presses the button, and waits for a refusal over the card."""
        await user.click(card, button)
        return await user.modal(text, within=SECONDS)

    async def told(self, user, action, text):
        """Does `action`, and waits for a new private message."""
        before = len(self.slack.messages(text, only_for=user))
        await action
        try:
            found = await self.slack.until(lambda: self.slack.messages(text, only_for=user)[before:], within=SECONDS)
        except Exception as error:
            raise AssertionError(f"{user} was not told {text!r}: {self.slack.messages(only_for=user)}") from error
        return found[-1]

    # The ledger

    async def entries(self, **query):
        async with open_ledger(self.redis_url, self.folder / "state") as ledger:
            assert (await verify(ledger)).faults == ()
            return await ledger.entries(Query(**query))

    async def kinds(self, **query):
        return [entry.kind for entry in await self.entries(**query)]

    async def until(self, condition):
        await eventually(condition, SECONDS)

    async def until_recorded(self, kind):
        await self.until(lambda: self.entries(kinds={kind}))

    def check_nothing_leaked(self):
        said = [bot.log for bot in self.bots] + [message.text for message in self.slack.messages()]
        secrets = [value for name, value in self.slack.env.items() if name != "SLACK_API_URL"]
        for secret in (*secrets, PASSWORD.partition("@")[0], "PRIVATE KEY", f"{self.slack.url}/respon"):
            assert not [text for text in said if secret in text]
