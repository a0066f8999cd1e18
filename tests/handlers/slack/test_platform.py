"""The ways in which Slack differs from what a first attempt at a bot expects."""

import pytest

from handlers.slack import conversation, workspace
from tests.handlers.slack.rig import MUNGE_LOG


async def test_a_slow_command_leaves_one_line_above_its_answer(slack, controller, monkeypatch):
    monkeypatch.setattr(conversation, "PATIENCE_SECONDS", 0.001)
    controller.answering.clear()
    await slack.alice.command("/why-node n2")
    await slack.message("Reading hpc1")
    controller.answering.set()
    await slack.message(button="Check again")
    assert len(slack.messages()) == 2


async def test_a_direct_message_is_answered_there_once_and_stays(slack):
    await slack.alice.direct("drain-report")
    answer = await slack.message("1 of 2 nodes out", direct_to=slack.alice, public=True, top_level=True)
    assert "Share to channel" not in answer.buttons
    await slack.alice.click(answer, "Evidence")
    await slack.message("Slurm shows n2", direct_to=slack.alice, public=True)
    await slack.alice.direct("", files={"munged.log": MUNGE_LOG})
    await slack.message("chown", direct_to=slack.alice)
    assert len(slack.messages()) == 3


@pytest.mark.parametrize("how", ["command", "mention"])
async def test_an_answer_outlasts_a_short_outage(slack, monkeypatch, how):
    monkeypatch.setattr(workspace, "UNAVAILABLE_PAUSES", (0.02,) * 100)
    with slack.outage():
        await getattr(slack.alice, how)("/drain-report", channel=slack.general if how == "command" else slack.ops)
        await slack.until(lambda: sum(call.error == "service_unavailable" for call in slack.calls) > 2)
    await slack.message("nodes out")
    assert len(slack.messages()) == 1


async def test_a_colleague_from_another_workspace_of_the_grid_may_click_and_an_outsider_may_not(start):
    async with start(grid=True) as slack:
        await slack.sibling.command("/drain-report")
        await slack.sibling.click(await slack.message("nodes out"), "Evidence")
        await slack.message("Slurm shows n2", only_for=slack.sibling)
        await slack.sibling.mention("drain-report")
        posted = await slack.message("nodes out", public=True)
        slack.ops.members.add(slack.outsider.id)
        await slack.outsider.click(posted, "Evidence")
        await slack.message("only to people of the organisation", only_for=slack.outsider)


async def test_a_file_is_followed_to_the_grids_host_but_not_out_of_slack(start):
    async with start(grid=True) as slack:
        await slack.alice.mention("", files={"munged.log": MUNGE_LOG})
        await slack.message("chown")
        slack.workspace.grid_files_url = slack.workspace.grid_files_url.replace("127.0.0.1", "localhost")
        await slack.alice.mention("", files={"munged.log": MUNGE_LOG})
        await slack.message("not stored in Slack")


async def test_a_sign_in_page_is_not_taken_for_the_file(slack):
    message = await slack.bob.say("", files={"munged.log": MUNGE_LOG})
    message.files[0].is_withheld = True
    await slack.alice.shortcut("explain", message)
    await slack.message("Slack does not let me read munged.log")


async def test_a_file_in_a_shared_channel_is_looked_up_first(slack):
    await slack.alice.mention("", channel=slack.partners, files={"munged.log": MUNGE_LOG})
    await slack.message("chown", only_for=slack.alice)


async def test_a_failed_upload_is_a_sentence(slack):
    slack.workspace.manifest.scopes.append("files:write")
    slack.refuse("upload", "internal_error")
    async with workspace.open_workspace() as opened:
        with pytest.raises(workspace.SlackFailed, match="did not take the file"):
            await opened.call("files.upload.v2", channel=slack.ops.id, filename="rca.md", content="text")


async def test_nothing_is_shared_into_a_group_message_whose_members_are_unknown(slack):
    await slack.alice.command("/drain-report", channel=slack.group_message(slack.alice, slack.bob, with_app=False))
    await slack.alice.click(await slack.message("nodes out"), "Share to channel")
    await slack.message("does not tell me who is in this conversation")


async def test_questions_do_not_use_up_the_look_ups_of_user_groups(start, monkeypatch):
    monkeypatch.setattr(workspace, "MEMBERS_SECONDS", 0)
    async with start(slack={"askers": ["S0ONCALL"]}) as slack:
        for asked in range(1, 4):
            await slack.kim.command("/drainbot help")
            await slack.until(lambda: len(slack.messages("What you can ask")) == asked)  # noqa: B023
        assert [call.method for call in slack.calls].count("usergroups.users.list") == 1


async def test_where_jobs_are_private_an_operator_is_answered_privately_and_shares_less(start, controller):
    controller.private_data = "jobs"
    async with start(approvals={"approvers": "U0KIM"}) as slack:
        await slack.kim.mention("drain-report")
        await slack.kim.click(await slack.message("nodes out", only_for=slack.kim), "Evidence")
        await slack.kim.click(await slack.message("Slurm shows n2"), "Share to channel")
        shared = await slack.message("nodes out", public=True)
        assert ("Slurm shows n2" in shared.text, "only to operators" in shared.text) == (False, True)
