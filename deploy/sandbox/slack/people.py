"""Who is in the local Slack, and where they talk."""

from dataclasses import dataclass

ENTERPRISE_ID = "E0LOCAL"
TEAM_ID = "T0LOCAL"
SIBLING_TEAM_ID = "T0SIBLING"
APP_ID = "A0DRAINBOT"
BOT_ID = "B0DRAINBOT"


@dataclass(frozen=True)
class Person:
    id: str
    name: str
    tz: str = "UTC"
    team_id: str = TEAM_ID

    @property
    def is_outsider(self) -> bool:
        return self.team_id not in (TEAM_ID, SIBLING_TEAM_ID)


BOT = Person("U0DRAINBOT", "drainbot")
STAFF = (
    Person("U0ALICE", "alice", "America/Los_Angeles"),
    Person("U0BOB", "bob", "Europe/London"),
    Person("U0KIM", "kim", "Asia/Seoul"),
    Person("U0LEE", "lee", "America/New_York"),
)
OUTSIDER = Person("U0OUTSIDER", "outsider", team_id="T0PARTNER")
SIBLING = Person("W0SIBLING", "sibling", team_id=SIBLING_TEAM_ID)  # of another workspace on the same Enterprise Grid


@dataclass(frozen=True)
class Email:
    address: str
    is_confirmed: bool = True


@dataclass
class Channel:
    id: str
    name: str
    members: set[str]
    topic: str = ""
    is_private: bool = False
    is_archived: bool = False
    is_ext_shared: bool = False
    is_im: bool = False  # a direct message
    is_mpim: bool = False  # a group direct message, whose id starts with C like a channel's
    read_only: bool = False  # its posting permissions leave the app out
