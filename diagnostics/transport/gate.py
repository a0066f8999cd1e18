"""Writes the gate: a forced command that runs its own copies of the catalogue's commands, and nothing else."""

import pkgutil
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Protocol

import diagnostics
from diagnostics.errors import BadInput
from diagnostics.transport.commands import CATALOGUE, Command
from diagnostics.transport.script import RUNTIME, fingerprint
from diagnostics.words import clip, listed

PATH = "/usr/local/sbin/drainbot-gate"
SUDOERS_PATH = "/etc/sudoers.d/drainbot"
MOST_NODES = 4096  # sshd takes no more permitopen options on a key
MOST_BYTES, MOST_LINES = 1_000_000, 1000  # of a request

_ACCOUNT = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@-]*")


class Granted(Protocol):
    """What the gate needs to know of an action."""

    @property
    def id(self) -> str: ...
    @property
    def commands(self) -> Sequence[Command]: ...
    @property
    def sudo(self) -> Sequence[str]: ...
    @property
    def pinned_args(self) -> Mapping[str, str]: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Gate:
    account: str
    actions: Sequence[Granted] = ()
    search_path: str = ""
    use_sudo: bool = True  # for the probes that read more as root
    job_logs: bool = False  # whether a job's log may be read as the job's owner
    jump_to: Sequence[str] = ("*",)  # the hosts whose SSH port the read key may reach
    read_key: str = "READ_PUBLIC_KEY"
    action_key: str = "ACTION_PUBLIC_KEY"

    def __post_init__(self) -> None:
        if not _ACCOUNT.fullmatch(self.account) or self.account == "ALL":  # which to sudo is everybody
            raise BadInput(f'"{clip(self.account, 60)}" is not an account name; give --account NAME.')
        if self.job_logs and not self.use_sudo:
            raise BadInput("Reading a job's log as its owner takes sudo; leave out --job-logs or --no-sudo.")

    def script(self) -> str:
        parts = {
            "INSTRUCTIONS": "\n".join(f"# {line}".rstrip() for line in self._instructions()),
            "SEARCH_PATH": shlex.quote(self.search_path),
            "USE_SUDO": "yes" if self.use_sudo else "no",
            "RUNTIME": RUNTIME.strip(),
            "CATALOGUE": "\n".join(map(self._entry, shell_commands())),
            "MOST_BYTES": str(MOST_BYTES),
            "MOST_LINES": str(MOST_LINES),
        }
        return re.sub(r"@([A-Z_]+)@", lambda hole: parts[hole[1]], Path(__file__).with_suffix(".sh").read_text())

    def authorized_keys(self) -> list[str]:
        # Forwarding cannot be allowed one way only, so listening is confined to a port that only root may bind.
        opened = [f'permitopen="{host}:22"' for host in self.jump_to]
        jump = ["port-forwarding", 'permitlisten="127.0.0.1:1"', *opened] if opened else []
        lines = [",".join(["restrict", *jump, f'command="{PATH} read" {self.read_key}'])]
        return [*lines, f'restrict,command="{PATH} act" {self.action_key}'] if self._granted() else lines

    def sudoers(self) -> list[str]:
        reads = [f"{PATH} root"] if self.use_sudo else []
        commands = [*reads, *(command for action in self.actions for command in action.sudo)]
        return [f"{self.account} ALL=(root) NOPASSWD: {command}" for command in commands]

    def _granted(self) -> set[Command]:
        return {command for action in self.actions for command in action.commands}

    def _entry(self, command: Command) -> str:
        if command.changes and command not in self._granted():
            return f"    {command.id}) kind=disabled ;;"
        as_root = command.root_helps or (command.owner_helps and self.job_logs)
        kind = "action" if command.changes else "root-probe" if as_root else "probe"
        pinned = {name: value for action in self.actions for name, value in action.pinned_args.items()}
        patterns = {name: re.sub(r"[.+]", r"[\g<0>]", pinned[name]) for name in pinned.keys() & command.params}
        params = "\n".join(f"{name}={pattern}" for name, pattern in {**command.params, **patterns}.items())
        return (
            f"    {command.id})\n"
            f"      kind={kind} fingerprint={fingerprint(command)}"
            f" seconds={command.seconds} max_bytes={command.max_bytes}\n"
            f"      params={shlex.quote(params)}\n"
            f"      script={shlex.quote(command.script)} ;;"
        )

    def _instructions(self) -> Iterator[str]:
        actions = listed([action.id for action in self.actions if action.commands], 20)
        yield "drainbot's gate. With it, the bot's read key can only run the probes below."
        yield f"Its action key can only do this: {actions}." if actions else "No action is allowed."
        if self.job_logs:
            yield "The read key can also read the ends of any job's log, as the job's owner."
        yield "Generate it again after upgrading drainbot or changing `actions`; do not edit it."
        yield ""
        yield "Install it on the login hosts and on every node, as root:"
        yield f"  install -o root -g root -m 755 THIS_FILE {PATH}"
        yield ""
        yield f"In ~{self.account}/.ssh/authorized_keys, in place of any other line for the same keys:"
        yield from (f"  {line}" for line in self.authorized_keys())
        if sudoers := self.sudoers():
            yield ""
            yield f"On the same hosts, with visudo -f {SUDOERS_PATH}:"
            yield from (f"  {line}" for line in sudoers)
        yield ""
        yield "Then set action_key for the cluster, and run drainbot check." if actions else "Then run drainbot check."


def shell_commands() -> list[Command]:
    """Every command that can go over SSH. Much of `diagnostics` is imported only on use, so all of it is here."""
    for name in module_names():
        import_module(name)
    return [command for _, command in sorted(CATALOGUE.items()) if not command.http]


def module_names() -> list[str]:
    return [module.name for module in pkgutil.walk_packages(diagnostics.__path__, "diagnostics.")]
