"""The `[people]` table of the settings, and lists of Slack ids."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from diagnostics.site import Names, Section
from diagnostics.transport.commands import WORD


def _slack_ids(ids: tuple[str, ...]) -> tuple[str, ...]:
    for text in ids:
        if not re.fullmatch(r"[UWS][A-Z0-9]{2,}", text):
            raise ValueError(f'"{text}" is not the id of a Slack user (U0123KIM) or user group (S0123ONCALL)')
    return ids


People = Annotated[Names, AfterValidator(_slack_ids)]


class PeopleSettings(Section):
    accounts: dict[str, str] = Field(default_factory=dict)
    """The login name on the cluster of each Slack user, such as `{ U0123ABC = "alice" }`."""
    email_domain: str | None = None
    """A domain such as `example.org`. Somebody who is not in `accounts`, and whose confirmed Slack address is
    `alice@example.org`, is taken to be the cluster's `alice`. Unset: addresses are not read."""

    @field_validator("accounts")
    @classmethod
    def _are_users(cls, accounts: dict[str, str]) -> dict[str, str]:
        for slack_id, login in accounts.items():
            if not re.fullmatch(r"[UW][A-Z0-9]{2,}", slack_id):
                raise ValueError(f'"{slack_id}" is not the id of a Slack user; write U0123ABC = "alice"')
            if not re.fullmatch(WORD, login):
                raise ValueError(f'"{login}" is not a login name')
        return accounts

    @field_validator("email_domain")
    @classmethod
    def _is_a_domain(cls, domain: str | None) -> str | None:
        if domain is not None and not re.fullmatch(r"@?[a-z0-9-]+(\.[a-z0-9-]+)+", domain.lower()):
            raise ValueError(f'"{domain}" is not a domain such as example.org')
        return domain and domain.lower().removeprefix("@")
