"""Whether a node can look up the users that its peers can."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from diagnostics.findings import Evidence, Unread
from diagnostics.slurm.node.case import Case
from diagnostics.slurm.node.check import NodeCheck, norm, usual
from diagnostics.slurm.node.host import read_all
from diagnostics.slurm.node.observation import Observation
from diagnostics.transport.commands import WORDS, Command, Output
from diagnostics.words import count, listed

LOOK_UP = Command(
    "node.users",
    r"""IFS=,; found=$(timeout 8 getent passwd $users); status=$?
    case $status in 0 | 2 | 124) echo "status=$status" ;; *) exit $status ;; esac
    echo "$found" | while IFS=: read -r name _ uid _; do echo "$name $uid"; done""",
    {"users": WORDS},
    label="getent passwd",
)


@dataclass(frozen=True, slots=True)
class Users:
    hung: bool
    uids: dict[str, str]

    @classmethod
    def parse(cls, output: Output) -> "Users":
        return cls("status=124" in output.stdout, dict(re.findall(r"(?m)^(\S+) (\d+)$", output.stdout)))


def _rule(case: Case) -> Iterator[Observation | Unread]:
    if not (ours := case.host.read(LOOK_UP, Users.parse)):
        return
    theirs = read_all(case.neighbours, LOOK_UP, Users.parse)
    source = f"getent passwd on {case.node.name}"
    unknown = [user for user in case.users if user not in ours.uids]
    lost = [user for user in unknown if usual(user in other.uids for other in theirs)]
    others = {user: norm(other.uids.get(user) for other in theirs) for user in ours.uids}
    renumbered = [
        f"{user} is {ours.uids[user]}, not {uid}" for user, uid in others.items() if uid and uid != ours.uids[user]
    ]
    if ours.hung and usual(not other.hung for other in theirs):
        yield Observation("node.user-lookup", "hangs", evidence=(Evidence(source, "no answer in 8 s"),))
    elif ours.hung:
        yield Unread("users", "getent passwd gets no answer in 8 s")
    elif lost:
        evidence = (Evidence(source, f"not found: {listed(lost)}"),)
        yield Observation("node.user-lookup", "unknown-users", {"users": count(len(lost), "user")}, evidence)
    elif renumbered:
        evidence = (Evidence(source, listed(renumbered)),)
        yield Observation("node.user-lookup", "other-uid", {"users": count(len(renumbered), "user")}, evidence)
    elif unknown and len(theirs) < 2:  # a site may keep its users from its nodes, as with nss_slurm
        yield Unread(
            "users", f"{len(unknown)} of {len(case.users)} do not resolve, and no peer shows whether they should"
        )


USERS = NodeCheck(
    subject="users",
    applies=lambda case: bool(case.users),
    probes=lambda case: [LOOK_UP(users=",".join(case.users))],
    rule=_rule,
    needed_for=(),
    asks_peers=True,
)
