"""What `drainbot check` says about Alertmanager."""

from collections.abc import AsyncIterator

from bot.incidents.alertmanager.client import open_alertmanager
from bot.settings import Settings, secret
from diagnostics.errors import CannotAnswer
from diagnostics.findings import Check

WEBHOOK_TOKEN = "ALERTMANAGER_WEBHOOK_TOKEN"


def uses_alertmanager(settings: Settings) -> bool:
    return bool(settings.alertmanager.url or secret(WEBHOOK_TOKEN))


async def check_alertmanager(settings: Settings) -> AsyncIterator[Check]:
    if not any(site.watch_seconds for site in settings.clusters.values()):
        yield Check("Watcher", False, "no cluster is watched, so there are no incidents; set watch_seconds on one.")
    for url in settings.alertmanager.url:
        try:
            async with open_alertmanager(url) as alertmanager:
                yield Check("Alerts", True, f"Alertmanager {await alertmanager.version()} answers at {url}")
        except CannotAnswer as error:
            yield Check("Alerts", False, str(error))
    if secret(WEBHOOK_TOKEN):
        listens = bool(settings.http.listen) or settings.slack.mode == "http"
        text = "open at /alertmanager" if listens else "it has a token and no port; set listen under [http]."
        yield Check("Webhook", listens, text)
