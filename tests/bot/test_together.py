import asyncio

from bot.together import Together
from diagnostics.findings import Report


async def test_only_those_who_ask_the_same_at_once_share_an_answer():
    together, asked, go = Together(), [], asyncio.Event()

    async def question(subject):
        asked.append(subject)
        await go.wait()
        return Report(headline=subject)

    impatient, *askers = [asyncio.create_task(together(question, subject)) for subject in "aaab"]
    await asyncio.sleep(0)
    impatient.cancel()
    go.set()
    assert [report.headline for report in await asyncio.gather(*askers)] == ["a", "a", "b"]
    await together(question, "a")
    assert asked == ["a", "b", "a"]
