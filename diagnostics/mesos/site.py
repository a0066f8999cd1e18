"""The settings of a Marathon cluster."""

import base64
import re
import ssl
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from diagnostics import hostlist
from diagnostics.actions import Action
from diagnostics.errors import BadInput, CannotAnswer
from diagnostics.mesos.reactivate import REACTIVATE
from diagnostics.mesos.routes import Routes
from diagnostics.site import Names, Site, UserPath
from diagnostics.system import System
from diagnostics.textfile import read_secret
from diagnostics.transport.commands import Transport
from diagnostics.transport.http import Http, origin

_DCOS_MARATHON = "/service/marathon"


def _addresses(urls: tuple[str, ...]) -> tuple[str, ...]:
    for url in urls:
        if not origin(url) or any(sign in url for sign in "?# "):
            raise ValueError("write an address like http://marathon1:8080")
        if "@" in url:
            raise ValueError("an address must hold no credentials; use credentials_file or credentials_env")
    return tuple(url.rstrip("/") for url in urls)


def _hostlist(text: str) -> str:
    try:
        hostlist.expand(text)
    except BadInput as error:
        raise ValueError(str(error)) from None
    return text


def _variable(name: str) -> str:
    if not name.isidentifier():  # it may be the secret itself, which a later error would quote
        raise ValueError("give the name of an environment variable, not what it holds")
    return name


Addresses = Annotated[Names, AfterValidator(_addresses)]
Variable = Annotated[str, AfterValidator(_variable)]


class MarathonSite(Site):
    offered_actions: ClassVar[Mapping[str, Action]] = {REACTIVATE.id: REACTIVATE}

    kind: Literal["marathon"]
    """Marathon on Mesos, plain or on DC/OS."""
    url: Annotated[Addresses, Field(min_length=1)]
    """Marathon's address, or a list that is tried in order. On DC/OS: `https://HOST/service/marathon`."""
    mesos_url: Addresses = ()
    """Every Mesos master. Unset: on DC/OS `https://HOST/mesos`; otherwise the one that Marathon names, which is sent no
    credentials."""
    credentials_file: UserPath | None = None
    """A file that holds `USER:PASSWORD`, or a DC/OS token. It is read for each request, so it can be renewed."""
    credentials_env: Variable | None = None
    """The name of an environment variable that holds the same, in place of the file."""
    mesos_credentials_file: UserPath | None = None
    """As `credentials_file`, for the masters in `mesos_url`. Unset: they are sent Marathon's credentials."""
    mesos_credentials_env: Variable | None = None
    """As `credentials_env`, for the masters in `mesos_url`."""
    ca_file: UserPath | None = None
    """The certificates to trust, in PEM. Unset: the system's."""
    agents: Annotated[str, AfterValidator(_hostlist)] = ""
    """The agents that should exist, as a hostlist, so that one the master has dropped is reported as gone. Unset: those
    seen in the last day."""

    def system(self, transport: Transport) -> System:
        from diagnostics.mesos.system import Marathon  # loads the signatures, which a Slurm site may never need

        return Marathon(transport, hostlist.expand(self.agents), self._curl_login())

    def claim(self, text: str) -> int:
        """Only an app's id starts with a slash, and only a batch system has users and jobs with numbers."""
        return 1 if text.startswith("/") else -1 if re.fullmatch(r"#?[0-9]+([_+]\S+)?|user:.*", text) else 0

    def transport(self) -> Transport:
        tls = self._tls()
        masters = self._masters()
        return Routes(
            marathon=Http("Marathon", self.url, partial(self._authorization, mesos=False), tls),
            masters=Http("Mesos", masters, partial(self._authorization, mesos=True), tls) if masters else None,
            hosts=super().transport,
            tls=tls,
        )

    def _masters(self) -> tuple[str, ...]:
        dcos = [url.removesuffix(_DCOS_MARATHON) for url in self.url if url.endswith(_DCOS_MARATHON)]
        return self.mesos_url or tuple(f"{url}/mesos" for url in dcos)

    def _tls(self) -> ssl.SSLContext | None:
        try:
            return ssl.create_default_context(cafile=self.ca_file) if self.ca_file else None
        except OSError as error:
            raise BadInput(f"ca_file {self.ca_file} cannot be used ({error.strerror}); name a PEM file.") from None

    def _authorization(self, mesos: bool) -> str:
        own = mesos and _secret(self.mesos_credentials_file, self.mesos_credentials_env)
        secret = own or _secret(self.credentials_file, self.credentials_env)
        if ":" in secret:
            return f"Basic {base64.b64encode(secret.encode()).decode()}"
        return secret and f"token={secret.removeprefix('token=')}"

    def _curl_login(self) -> str:
        """How a printed command logs in, as whoever runs it."""
        if any(url.endswith(_DCOS_MARATHON) for url in getattr(self, "url", ())):  # a replay has no address
            return '-H "Authorization: token=$(dcos config show core.dcos_acs_token)"'
        return '-u "$USER"' if self.credentials_file or self.credentials_env else ""


def _secret(file: Path | None, variable: str | None) -> str:
    if not (file or variable):
        return ""
    try:
        secret = read_secret(file, variable)
    except BadInput as error:  # not the asker's mistake
        raise CannotAnswer(str(error)) from None
    if not secret:
        raise CannotAnswer(f"{file or variable} must hold one line: USER:PASSWORD, or a DC/OS token.")
    return secret
