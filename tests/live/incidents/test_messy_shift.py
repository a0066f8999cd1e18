"""A shift in the demo, with faults that overlap and relapses on the same nodes. Its reports are left in tmp_path."""

import asyncio

import pytest

from deploy.sandbox.cluster import Cluster
from deploy.sandbox.demo.stack import demo_stack

pytestmark = [pytest.mark.long, pytest.mark.timeout(2400)]
SECONDS = 300
TRUE = {
    "handover": (
        "3 nodes out, 1 in service and not well, 4 new incidents, 2 resolved",
        "nobody has taken it · snoozed until",
        "chmod 1777 /tmp",
        "slurm.conf gives node04 more memory than it has",
        "ask oncall before a resume",
        "do NOT reboot node02",
        "asked @lee about the push",
        "add a watchdog",
        "Partition short: MaxTime 00:30:00 → 00:45:00.",
        "Reservation work is new: Nodes=node06",
        "QOS small: MaxTRESPerUser cpu=1 → cpu=4.",
        "Limits of user bob in account research: MaxJobs unset → 50.",
        'node01: back after alice\'s resume ("started slurmd"). node02: back after a resume outside drainbot.',
        "2 of 5 resumes in this shift have held so far",
        "node03: failed 2 times in 30 days",
    ),
    "handover-blind": ("I cannot see it", "slurmctld is not running on ctl", "could not all be read"),
    "slurmd": ("**Jobs lost:** 1 ", "with 1 relapse", "Not done yet: add a watchdog"),
    "epilog": ("**Jobs lost:** none", "with 1 relapse"),
    "prolog": ("Still open", "**Jobs lost:** 1 "),
    "hole": ("never out of service", "node06 has failed"),
    "blind": ("slurmctld is not running on ctl",),
}
UNRELATED = {"slurmd": ("rolog", "pilog", "<@"), "epilog": ("node01", "node02", "advises"), "prolog": ("node02",)}


class Shift:
    def __init__(self, cluster, slack):
        self.cluster, self.slack = cluster, slack

    async def shell(self, line, host="ctl", user="root"):
        await asyncio.to_thread(self.cluster.run, host, line, user)

    async def fault(self, verb, name, *hosts):
        for host in hosts:
            await asyncio.to_thread(getattr(self.cluster, verb), name, host)

    async def card(self, text):
        return await self.slack.message(text, top_level=True, button="Snooze 1 h", within=SECONDS)

    async def shows(self, message, text):
        await self.slack.until(lambda: text in message.text, within=SECONDS)

    async def handover(self):
        before = self.slack.messages()[-1]
        await self.slack.lee.command("/drainbot handover")
        pages = [await self.slack.message("Handover for", only_for=self.slack.lee, after=before, within=SECONDS)]
        while more := [label for label in pages[-1].buttons if label.startswith("Show more")]:
            await self.slack.lee.click(pages[-1], more[0])
            pages.append(await self.slack.message("Handover for", after=pages[-1], within=SECONDS))
        return "\n".join(page.text for page in pages)

    async def rca(self, card):
        await self.slack.kim.mention("rca", thread=card)
        return (await self.slack.message(thread=card, file="rca", within=SECONDS)).files[0].content.decode()


@pytest.fixture
async def shift(slurm_version, tmp_path, monkeypatch):
    monkeypatch.setenv("DRAINBOT_INCIDENTS__ON_CALL", "S0ONCALL")
    with Cluster(slurm_version, nodes=6) as cluster:
        cluster.grant_admin()
        cluster.grant_journal()
        cluster.run("ctl", "sacctmgr -i add qos small MaxTRESPerUser=cpu=1")
        cluster.run("ctl", "scontrol update NodeName=node05 State=DRAIN Reason='PSU swap'", user="oncall")
        cluster.break_("low-memory", "node04")
        async with demo_stack(tmp_path, cluster, ack_seconds=60) as (slack, _):
            try:
                yield Shift(cluster, slack)
            finally:
                (tmp_path / "channel.txt").write_text("\n".join(map(repr, slack.workspace.messages)))
            assert slack.violations == []


async def test_the_handover_and_the_rcas_of_a_messy_shift(shift, tmp_path):
    slack, cluster, reports = shift.slack, shift.cluster, {}
    await slack.message("already out when I began", within=SECONDS)
    await asyncio.to_thread(cluster.sbatch, "-w node01 --no-requeue -t 60", script="sleep 3000")
    await asyncio.to_thread(cluster.wait_for, "ctl", "squeue -h -t R -w node01 | grep .")

    # Two nodes lose slurmd, one of them under a job, while another's epilog fails.
    await shift.fault("break_", "slurmd-stopped", "node01", "node02")
    await shift.fault("break_", "epilog", "node03")
    slurmd, epilog = await shift.card("node[01-02]: slurmd is not running"), await shift.card("node03: The epilog")
    await slack.message("slurmd is stopped", thread=slurmd, within=SECONDS)
    await slack.kim.click(slurmd, "Acknowledge")
    for words in ("note do NOT reboot node02", "note asked <@U0LEE> about the push", "todo add a watchdog"):
        await slack.kim.mention(words, thread=slurmd)
    await shift.shows(slurmd, "node[01-02] down*")

    # A resume in a shell that does not hold, and then one that does.
    await shift.shell("scontrol update NodeName=node03 State=RESUME")
    await slack.message("resumed outside drainbot", thread=epilog, within=SECONDS)
    await shift.fault("break_", "epilog", "node03")
    await slack.message("did not hold", thread=epilog, within=SECONDS)
    await shift.fault("mend", "epilog", "node03")
    await shift.shell("scontrol update NodeName=node03 State=RESUME")

    # node01 comes back through the bot, and fails in another way while node02 is still out.
    await shift.fault("mend", "slurmd-stopped", "node01")
    await slack.alice.mention("resume node01 started slurmd", thread=slurmd)
    await slack.alice.click(await slack.message(thread=slurmd, button="Resume…", within=SECONDS), "Resume…")
    form = await slack.alice.modal("Not responding", within=SECONDS)
    assert await slack.alice.submit(form, **dict.fromkeys(form.fields, "started slurmd")) == {}
    await slack.kim.click(await slack.message(thread=slurmd, button="Approve", within=SECONDS), "Approve")
    await slack.until(lambda: "node01 back in service\n" in slurmd.text, within=SECONDS)
    await shift.fault("break_", "prolog", "node01")
    prolog = await shift.card("node01: The prolog")
    await slack.message("did not hold", thread=prolog, within=SECONDS)
    await slack.lee.mention("mute 2h", thread=prolog)

    await shift.shell("scontrol update PartitionName=short MaxTime=45")
    await shift.shell(
        "sacctmgr -i modify qos small set MaxTRESPerUser=cpu=4 && sacctmgr -i modify user bob set MaxJobs=50"
    )
    await shift.shell(
        "scontrol create reservation Reservation=work StartTime=now+2days Duration=60 Nodes=node06 Users=root"
    )

    # node02 is mended, relapses, and is mended again.
    for outage in (1, 2):
        await shift.fault("mend", "slurmd-stopped", "node02")
        await shift.shell("scontrol update NodeName=node02 State=RESUME")
        await shift.shows(slurmd, "Resolved")
        if outage == 1:
            await shift.fault("break_", "slurmd-stopped", "node02")
            assert (await slack.message("happening again", thread=slurmd, within=SECONDS)).woke == {"U0KIM", "U0LEE"}
            await shift.shows(slurmd, "node02 down*")
            assert "kim is on it" not in slurmd.text

    # node06 stays in service, and fails every job.
    await shift.shell("chmod 755 /tmp", "node06")
    for user in ("alice", "bob") * 4:
        await asyncio.to_thread(cluster.sbatch, "-w node06 -t 1", user, "mktemp")
    hole = await shift.card("node06")
    reports["handover"] = await shift.handover()

    await shift.fault("break_", "slurmctld-stopped", "ctl")
    blind = await shift.card("I cannot see hpc1")
    await slack.message("slurmctld", thread=blind, within=SECONDS)
    reports["handover-blind"] = await shift.handover()
    await shift.fault("mend", "slurmctld-stopped", "ctl")
    await shift.shows(blind, "Resolved")

    for name, card in {"slurmd": slurmd, "epilog": epilog, "prolog": prolog, "hole": hole, "blind": blind}.items():
        reports[name] = await shift.rca(card)
    for name, text in reports.items():
        (tmp_path / f"{name}.md").write_text(text)
    for name, sentences in TRUE.items():
        assert [sentence for sentence in sentences if sentence not in reports[name]] == []
    for name, words in UNRELATED.items():
        assert [word for word in words if word in reports[name]] == []
