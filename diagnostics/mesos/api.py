"""What Marathon's and Mesos's replies have in common, and the reading of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic

from pydantic import BaseModel, ConfigDict, model_validator

from diagnostics.errors import CannotAnswer
from diagnostics.findings import Unread
from diagnostics.transport.commands import Transport
from diagnostics.transport.http import Body, Endpoint


class Record(BaseModel):
    """Part of a reply. Only the fields that are declared are kept."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, raw: Any) -> Any:
        return {name: value for name, value in raw.items() if value is not None} if isinstance(raw, dict) else raw


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading(Generic[Body]):
    """A reply, or why there is none."""

    source: str
    body: Body | None = None
    address: str = ""
    at: datetime | None = None
    status: int | None = None
    why: str = ""

    def required(self) -> tuple[Body, datetime]:
        if self.at is None:  # no server was reached, and `why` is a whole sentence
            raise CannotAnswer(self.why)
        if self.body is None:
            raise CannotAnswer(f"{self.source} could not be read ({self.why}); try again, or run drainbot check.")
        return self.body, self.at


async def read(transport: Transport, endpoint: Endpoint[Body], **args: str) -> Reading[Body]:
    try:
        [output] = await transport.run([endpoint(**args)])
    except CannotAnswer as error:
        return Reading(source=endpoint.label, why=str(error))
    if answer := endpoint.read(output):
        return Reading(source=output.source, body=answer.body, address=answer.address, at=output.at, status=0)
    return Reading(source=output.source, at=output.at, status=output.status, why=output.why)


def unread_of(readings: Sequence[Reading[Any]]) -> tuple[Unread, ...]:
    return tuple(dict.fromkeys(Unread(one.source, one.why) for one in readings if one.body is None))
