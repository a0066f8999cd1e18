"""One JSON object a line on standard error, with secrets masked."""

import logging
import sys
from collections.abc import Mapping
from functools import partial

import structlog
from structlog.typing import EventDict, Processor

from bot.settings import secret
from diagnostics.masking import MASK, mask
from handlers import metrics

# Masked by value as well, because a signing secret has no shape that would give it away.
_SECRETS = (
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "SLACK_SIGNING_SECRET",
    "ALERTMANAGER_AUTHORIZATION",
    "ALERTMANAGER_WEBHOOK_TOKEN",
)


def configure_logs() -> None:
    secrets = [value.get_secret_value() for name in _SECRETS if (value := secret(name))]
    stamps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
    ]
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[structlog.stdlib.add_logger_name, *stamps],
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            partial(_without_secrets, secrets),
            structlog.processors.JSONRenderer(),
        ],
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("drainbot").setLevel(logging.INFO)
    structlog.configure(
        processors=[_counted, *stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("drainbot"),
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
    )


def _counted(_logger: object, _level: str, event: EventDict) -> EventDict:
    metrics.count(event)
    return event


def _without_secrets(secrets: list[str], _logger: object, _level: str, event: EventDict) -> EventDict:
    """An audit entry stays as it is stored, or its hash would no longer hold."""
    return {key: value if key == "entry" else _masked(value, secrets) for key, value in event.items()}


def _masked(value: object, secrets: list[str]) -> object:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _masked(item, secrets) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_masked(item, secrets) for item in value]
    text = str(value)
    for known in secrets:
        text = text.replace(known, MASK)
    return mask(text)
