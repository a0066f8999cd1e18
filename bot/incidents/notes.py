"""What people write down about an incident: notes, and to-dos that stay in the handover until they are ticked off."""

import re
from dataclasses import dataclass, replace
from datetime import datetime

from bot.incidents.records import TOPIC, Incident, IncidentEvent
from bot.incidents.responses import change, draft_for
from bot.ledger.entries import Draft, Entry, Record, typed
from bot.ledger.store import Conflict, Ledger, Query
from bot.people.groups import Person
from diagnostics.errors import BadInput
from diagnostics.masking import mask
from diagnostics.words import clip

TODOS = "todos"  # an id: Todo, until it is done
LONGEST_NOTE = 2000
TODO = re.compile(r"(?:to[ -]?do|follow[ -]?up)\s*:\s*", re.IGNORECASE)  # starts such a note
PREVENTION = re.compile(r"prevent(?:ion)?\s*:\s*", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Note:
    at: datetime
    text: str
    by: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Todo:
    id: str  # 7.2 is the second of incident 7
    incident: int
    cluster: str
    text: str
    by: str
    at: datetime


async def add_note(ledger: Ledger, person: Person, number: int, text: str) -> str:
    """Returns the id of the to-do, if it is one."""
    words = mask(text).strip()
    is_todo = TODO.match(words)
    if not any(character.isalnum() for character in words[is_todo.end() if is_todo else 0 :]):
        raise BadInput("Write the note after the word, like: note replaced the PSU.")
    if len(words) > LONGEST_NOTE:
        raise BadInput(f"That is {len(words):,} characters; keep a note to {LONGEST_NOTE:,}, and link to the rest.")
    todo_id = ""

    def step(incident: Incident) -> Draft:
        nonlocal todo_id
        said = f"{person} noted: {words}"
        if not is_todo:
            latest = incident.note if PREVENTION.match(words) else f'{person} noted "{clip(words, 200)}"'
            return draft_for(replace(incident, note=latest), IncidentEvent.NOTED, said, person, {"note": words})
        todo_id, task = f"{number}.{incident.todos + 1}", words[is_todo.end() :]
        todo = Todo(id=todo_id, incident=number, cluster=incident.cluster, text=task, by=str(person), at=ledger.now())
        after = replace(incident, todos=incident.todos + 1)
        draft = draft_for(after, IncidentEvent.NOTED, said, person, {"note": words, "todo": todo_id})
        return replace(draft, writes=(*draft.writes, Record(TODOS, todo_id, todo)))

    await change(ledger, number, step)
    return todo_id


async def tick_off(ledger: Ledger, person: Person, todo_id: str) -> str:
    """Returns what was done, in a sentence."""
    record = await ledger.record(TODOS, todo_id)
    gone = BadInput(f'There is no open to-do "{clip(todo_id, 20)}"; the handover lists them, with ids like 7.1.')
    if not record.value:
        raise gone
    todo = typed(Todo, record.value)
    draft = Draft(
        kind=IncidentEvent.DONE,
        text=f"{person} ticked off to-do {todo.id}: {todo.text}",
        cluster=todo.cluster,
        topic=f"{TOPIC}{todo.incident}",
        by=person.id,
        by_name=person.name,
        data={"todo": todo.id},
        writes=(Record(TODOS, todo.id),),
        expects=(record,),
    )
    try:
        await ledger.append(draft)
    except Conflict:
        raise gone from None
    return draft.text


async def open_todos(ledger: Ledger) -> list[Todo]:
    """Oldest first."""
    todos = (typed(Todo, value) for value in (await ledger.table(TODOS)).values())
    return sorted(todos, key=lambda todo: (todo.at, todo.id))


async def notes_on(ledger: Ledger, incident: Incident) -> tuple[Note, ...]:
    """Oldest first, without the to-dos."""
    entries = await ledger.entries(Query(topic=incident.topic, kinds=(IncidentEvent.NOTED,)))
    return tuple(as_note(entry) for entry in entries if "todo" not in entry.data)


def as_note(entry: Entry) -> Note:
    return Note(entry.at, mask(entry.data["note"]), entry.by_name or entry.by)
