"""Reads QOS and associations: limits and usage from the controller, flags and permissions from slurmdbd."""

import re
from dataclasses import dataclass, field, replace

from diagnostics.slurm.client import units
from diagnostics.slurm.client.partitions import settings
from diagnostics.transport.commands import WORDS, Command, Output

# Nine tenths of the dump are limits that are not set, printed as N(used), and sed drops them. MaxJobsPU also shows who
# has jobs running, so the word Running is first put beside it.
LIMITS = Command(
    "slurm.limits",
    r"""state=$(scontrol show assoc_mgr flags=assoc,qos ${users:+"users=$users"}) &&
printf '%s\n' "$state" | sed -E 's/MaxJobsPU=[N0-9]+\([1-9]/Running &/; s/[^ ,=]+=N\([0-9.]+\),?//g'""",
    {"users": f"({WORDS})?"},
    label="scontrol show assoc_mgr",
    max_bytes=40_000_000,
)
_PER_HEAD = ("MaxTRESPU", "MaxTRESPA", "MaxJobsPU", "MaxJobsPA", "MaxSubmitJobsPU", "MaxSubmitJobsPA")
QOS_FLAGS = Command(
    "slurm.qos-flags",
    f"sacctmgr -nP show qos format=Name,Flags,LimitFactor,UsageFactor,Preempt,{','.join(_PER_HEAD)}",
    label="sacctmgr show qos",
    seconds=8,
)
QOS_GRANTS = Command(
    "slurm.qos-grants",
    'sacctmgr -nP show assoc ${users:+"users=$users"} format=Cluster,User,Account,Partition,QOS',
    {"users": f"({WORDS})?"},
    label="sacctmgr show assoc",
    seconds=8,
    max_bytes=20_000_000,
)

_LIMIT = re.compile(r"\b((?:Grp|Max|MinTRES)\w+)=(\S+)")
_VALUE = re.compile(r"(?:([^,=]+)=)?(\d+)(?:\((\d+)[.\d]*\))?")
_HEAD = re.compile(r"^ {6}(?! )(\S+)$", re.MULTILINE)
_RUNNING_UID = re.compile(r"(\d+)\)?\n +Running ")


@dataclass(frozen=True, slots=True)
class Cap:
    most: int
    used: int = 0


Caps = dict[tuple[str, str], Cap]  # by the limit's name in assoc_mgr, and the TRES or ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Qos:
    name: str
    caps: Caps = field(default_factory=dict)  # those for each user and account stand here with nothing used
    by_uid: dict[str, Caps] = field(default_factory=dict)
    by_account: dict[str, Caps] = field(default_factory=dict)
    flags: frozenset[str] = frozenset()
    limit_factor: float | None = None
    usage_factor: float = 1
    preempts: frozenset[str] = frozenset()
    running_uids: tuple[str, ...] = ()

    def caps_for(self, uid: str, account: str) -> Caps:
        return self.caps | self.by_uid.get(uid, {}) | self.by_account.get(account, {})


@dataclass(frozen=True, slots=True, kw_only=True)
class Association:
    account: str
    user: str = ""
    partition: str = ""
    parent: str = ""  # the account above it
    caps: Caps = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Accounting:
    qoses: dict[str, Qos] = field(default_factory=dict)
    associations: dict[tuple[str, str, str], Association] = field(default_factory=dict)  # by user, account, partition
    grants: dict[tuple[str, str, str], frozenset[str]] = field(default_factory=dict)  # the QOS that each may use
    flags_read: bool = False

    def association(self, user: str, account: str, partition: str) -> Association | None:
        return self.associations.get((user, account, partition)) or self.associations.get((user, account, ""))

    def granted(self, association: Association) -> frozenset[str]:
        return self.grants.get((association.user, association.account, association.partition), frozenset())

    def lineage(self, account: str) -> list[Association]:
        """An account and those above it."""
        found: list[Association] = []
        while (above := self.associations.get(("", account, ""))) and above not in found:
            found.append(above)
            account = above.parent
        return found

    def below(self, account: str) -> frozenset[str]:
        """An account and those under it."""
        found, size = {account}, 0
        while len(found) > size:
            size = len(found)
            found |= {child.account for child in self.associations.values() if child.parent in found}
        return frozenset(found)


def parse_accounting(limits: Output, flags: Output) -> Accounting:
    association_text, _, qos_text = limits.stdout.partition("\nQOS Records\n")
    associations = map(_association, association_text.split("\nClusterName=")[1:])
    qoses = {qos.name: qos for qos in map(_qos, qos_text.split("\nQOS=")[1:])}
    for name, *cells in _table(flags, 5 + len(_PER_HEAD)):
        if name in qoses:
            qoses[name] = _with_flags(qoses[name], cells)
    return Accounting(
        qoses,
        {(found.user, found.account, found.partition): found for found in associations},
        flags_read=flags.ok,
    )


def parse_grants(output: Output, cluster: str) -> dict[tuple[str, str, str], frozenset[str]]:
    return {(row[1], row[2], row[3]): frozenset(row[4].split(",")) for row in _table(output, 5) if row[0] == cluster}


def _table(output: Output, width: int) -> list[list[str]]:
    table = [line.split("|") for line in output.stdout.splitlines()] if output.ok else []
    return [row for row in table if len(row) == width]


def _caps(text: str) -> Caps:
    return {
        (name, resource): Cap(int(most), int(used or 0))
        for name, values in _LIMIT.findall(text)
        for resource, most, used in _VALUE.findall(values)
    }


def _association(text: str) -> Association:
    text = text.partition("Comment=")[0]
    record = settings(text)
    user = record["UserName"].partition("(")[0]
    return Association(
        account=record["Account"],
        user=user,
        partition=record["Partition"],
        parent=record["Account"] if user else record["ParentAccount"].partition("(")[0],
        caps=_caps(text),
    )


def _qos(text: str) -> Qos:
    own, _, rest = text.partition("Account Limits")
    by_account, by_user = map(_by_head, rest.partition("User Limits")[::2])
    anybody = next(iter(by_account.values()), {}) | next(iter(by_user.values()), {})
    return Qos(
        name=own.partition("\n")[0].rpartition("(")[0],
        caps=_caps(own) | {key: Cap(cap.most) for key, cap in anybody.items()},
        by_uid={head.rpartition("(")[2].rstrip(")"): caps for head, caps in by_user.items()},  # 1001 or alice(1001)
        by_account=by_account,
        running_uids=tuple(_RUNNING_UID.findall(rest)),
    )


def _by_head(text: str) -> dict[str, Caps]:
    parts = _HEAD.split(text)
    return dict(zip(parts[1::2], map(_caps, parts[2::2]), strict=True))


def _with_flags(qos: Qos, cells: list[str]) -> Qos:
    """The controller prints a QOS's limits for each user only once somebody has used it."""
    flags, limit_factor, usage_factor, preempts, *per_head = cells
    caps = {
        (name, resource): Cap(most)
        for name, cell in zip(_PER_HEAD, per_head, strict=True)
        for resource, most in ({"": int(cell)} if cell.isdecimal() else units.tres(cell)).items()
    }
    return replace(
        qos,
        caps=qos.caps if qos.by_uid else caps | qos.caps,
        flags=frozenset(flags.split(",")),
        limit_factor=float(limit_factor) if limit_factor else None,
        usage_factor=float(usage_factor or 1),
        preempts=frozenset(preempts.split(",")),
    )
