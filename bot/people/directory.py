"""Who a Slack user is on the cluster. Only the settings and a confirmed address count: people edit all else."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog

from bot.people.groups import Members, Person, is_among
from bot.settings import Settings
from diagnostics.errors import CannotAnswer
from diagnostics.viewer import Hidden

ConfirmedEmail = Callable[[str], Awaitable[str | None]]  # of a Slack user; may raise CannotAnswer

_LOGIN = re.compile(r"[a-z0-9_][a-z0-9_.-]*")
_SYSTEM_ACCOUNTS = ("root", "slurm")  # mail to these is often an alias that reaches several people

log = structlog.get_logger()


@dataclass(frozen=True, slots=True, kw_only=True)
class Asker:
    id: str = ""  # in Slack
    account: str = ""  # their login name on the cluster, if it is known
    operator: bool = False
    doubt: str = ""  # why Slack could not say who they are

    def own_account(self) -> str:
        """What `me` stands for."""
        if self.account:
            return self.account
        raise Hidden(f"{self.unknown}. You can also name a job or a user.")

    @property
    def unknown(self) -> str:
        if self.doubt:
            return f"I could not look up who you are. {self.doubt.removesuffix('.')}"
        return (
            "I do not know your account on the cluster; ask drainbot's administrator or whoever is on call "
            f"to add your Slack id, {self.id}, to [people] accounts"
        )


CHANNEL = Asker()  # whoever may read a message that is posted
TERMINAL = Asker(operator=True)  # it logs in with its user's own key, so the cluster itself decides


@dataclass(frozen=True, slots=True)
class Directory:
    settings: Settings
    members: Members
    confirmed_email: ConfirmedEmail

    async def identify(self, person: Person) -> Asker:
        """A look-up that fails grants nothing."""
        if person.outsider:
            return Asker(id=person.id)
        account, operator, doubt = "", False, ""
        operators = (*self.settings.approvals.approvers, *self.settings.incidents.on_call)
        try:
            operator = await is_among(person, operators, self.members)
        except CannotAnswer as error:
            doubt = str(error)
        try:
            account = self.settings.people.accounts.get(person.id) or await self._by_address(person)
        except CannotAnswer as error:
            doubt = str(error)
        if doubt:
            log.warning("could not look up the asker", user=person.id, why=doubt)
        return Asker(id=person.id, account=account, operator=operator, doubt=doubt)

    async def _by_address(self, person: Person) -> str:
        people = self.settings.people
        if not people.email_domain:
            return ""
        address = await self.confirmed_email(person.id) or ""
        login, _, domain = address.lower().rpartition("@")
        if not address.isascii() or domain != people.email_domain or not _LOGIN.fullmatch(login):
            return ""
        somebody_elses = login in people.accounts.values()
        return "" if somebody_elses or login in _SYSTEM_ACCOUNTS else login
