"""What the cluster would show to the person for whom an answer is worded."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from diagnostics.errors import Refusal
from diagnostics.words import clip


class Hidden(Refusal):
    """The cluster would not show this to the asker."""


class Private(StrEnum):
    """The kinds of data that Slurm's PrivateData can hide."""

    JOBS = "jobs"
    PAST_JOBS = "past jobs"  # `jobs` in slurmdbd.conf
    USAGE = "usage"
    USERS = "users"
    ACCOUNTS = "accounts"
    RESERVATIONS = "reservations"
    EVENTS = "events"
    NODES = "nodes"
    PARTITIONS = "partitions"


class Shows(Enum):
    """What a question's answers may hold."""

    ANYTHING = auto()  # so it is for operators alone, wherever something is hidden
    NODES = auto()  # it names a job or a user only in evidence, or in a finding that is marked private
    JOBS = auto()  # it is worded for its viewer
    OVERVIEW = auto()  # likewise, and it is worth having even for somebody who may see no job
    JOB_LOGS = auto()  # as JOBS, and it may quote a job's output


@dataclass(frozen=True, slots=True, kw_only=True)
class Viewer:
    hidden: frozenset[Private]
    user: str = ""  # their login name on the cluster; a channel has none
    coordinates: frozenset[str] = frozenset()  # the accounts whose jobs Slurm shows them
    own_logs: bool = False
    all_logs: bool = False
    unread: str = ""  # why PrivateData could not be read, so that `hidden` is an assumption

    def sees(self, kind: Private) -> bool:
        """Whether they see all data of that kind, and not only their own."""
        return kind not in self.hidden

    def sees_job(self, user: str, account: str = "") -> bool:
        return self.sees(Private.JOBS) or self._owns(user, account)

    def sees_past_job(self, user: str, account: str = "") -> bool:
        return self.sees(Private.PAST_JOBS) or self._owns(user, account)

    def reads_logs_of(self, user: str) -> bool:
        return self.all_logs or (self.own_logs and self._owns(user))

    def job(self, job_id: str, user: str, account: str = "") -> str:
        """How a sentence names a job that is not its subject."""
        return f"{user}'s job {job_id}" if self.sees_job(user, account) else "another user's job"

    def no_such_job(self, job_id: str) -> Hidden:
        """For a hidden job and a missing one alike, as Slurm does not tell them apart either."""
        return Hidden(f"{self._has_no} job {clip(job_id, 40)}, and {self._why}; check the id, or ask an operator.")

    def require_user(self, user: str, kind: Private = Private.JOBS) -> None:
        """A coordinator may ask about anybody, and is shown the jobs in their own accounts."""
        if not (self.sees(kind) or self._owns(user) or self.coordinates):
            raise Hidden(f"I cannot list the jobs of {clip(user, 40)}, as {self._why}; ask them, or an operator.")

    def _owns(self, user: str, account: str = "") -> bool:
        return (bool(self.user) and user == self.user) or account in self.coordinates

    @property
    def _has_no(self) -> str:
        return f"Your account {self.user} has no" if self.user else "I cannot show"

    @property
    def _why(self) -> str:
        if self.unread:
            return f"other users' jobs count as private while PrivateData cannot be read ({self.unread})"
        return "this cluster keeps each user's jobs private"


UNRESTRICTED = Viewer(hidden=frozenset(), all_logs=True)
