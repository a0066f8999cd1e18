"""A secret in a node's reason, followed through everything that the bot writes."""

import json

import pytest

from bot.incidents.records import IncidentEvent
from bot.ledger.store import Query

DRAIN = (
    "scontrol update NodeName=node01 State=DRAIN Reason='BMC reset, password={} see https://svc:{}@wiki.example.org/x'"
)
SECRETS = ("Zx9fK2mQ7vLp", "Qq7rT5yU1iOp", "Ww3eR8tY2uIo")


async def ask_to_resume(scene, after):
    slack = scene.slack
    await slack.alice.command("/drainbot resume node01")
    form = await slack.alice.modal("BMC reset", within=120)
    assert await slack.alice.submit(form, **dict.fromkeys(form.fields, "the BMC is back")) == {}
    return await scene.message(button="Approve", after=after)


@pytest.mark.long
async def test_it_is_shown_and_stored_nowhere_and_a_change_of_it_still_stops_an_approval(scene):
    slack = scene.slack
    first = await scene.start()
    await scene.shell(DRAIN.format(*SECRETS[:2]))
    incident = await scene.message("BMC reset", top_level=True)

    stale = await ask_to_resume(scene, first)
    await scene.shell(DRAIN.format(SECRETS[2], SECRETS[1]))
    await slack.kim.click(stale, "Approve")
    await scene.shows(stale, "reason changed")
    assert scene.cluster.node_state("node01") == "drain"

    await slack.lee.command("/drainbot handover")
    await scene.message("BMC reset", only_for=slack.lee)
    await slack.kim.click(await ask_to_resume(scene, stale), "Approve")
    await scene.recorded("node01", IncidentEvent.RESOLVED)
    await scene.shows(incident, "Resolved")
    await slack.kim.mention("rca", thread=incident)
    [rca] = (await scene.message(file="rca")).files

    written = {
        "Slack": json.dumps([message.text for message in slack.messages()]),
        "the RCA": rca.content.decode(),
        "the ledger": "".join(str(entry.line) for entry in await scene.ledger.entries(Query())),
        "the log": "".join(bot.log for bot in scene.bots),
    }
    assert [place for place, text in written.items() if "BMC reset" not in text] == []
    assert [place for place, text in written.items() if any(secret in text for secret in SECRETS)] == []
