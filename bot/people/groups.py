"""Who may ask and who may approve. Nobody is let in because a look-up failed."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from diagnostics.errors import CannotAnswer, Refusal

Members = Callable[[str], Awaitable[Collection[str]]]  # the users of a user group; may raise CannotAnswer


class NotAllowed(Refusal):
    """The rules forbid it."""


@dataclass(frozen=True, slots=True)
class Person:
    id: str
    name: str = ""
    outsider: bool = False  # from another organisation

    def __str__(self) -> str:
        return self.name or self.id


async def is_among(person: Person, people: Collection[str], members: Members) -> bool:
    """Whether `people`, ids of users and of user groups, includes the person just now."""
    if person.outsider:
        return False
    if person.id in people:
        return True
    failure = None
    for group in filter(is_group, people):
        try:
            if person.id in await members(group):
                return True
        except CannotAnswer as error:  # another group may still hold them
            failure = error
    if failure:
        raise failure
    return False


def is_group(slack_id: str) -> bool:
    return slack_id.startswith("S")
