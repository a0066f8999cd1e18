"""The one change that drainbot makes to Mesos: offering a deactivated agent's resources again."""

import shlex

from diagnostics import hostlist
from diagnostics.actions import Action, Result, Target, Verified
from diagnostics.errors import BadInput
from diagnostics.mesos.master_api import REACTIVATE_AGENT
from diagnostics.mesos.roster import Member, State, read_roster
from diagnostics.transport.commands import Output, Transport
from diagnostics.transport.http import request_of

MOST_AGENTS = 200

_REFUSALS = {
    None: "it is already in service",
    # Mesos 1.9.0 would accept it in mid-drain (MESOS-10096), so the guard is ours.
    State.DRAINING: "it is still draining, and a drain cannot be cancelled; wait until it is drained",
    State.LEAVING: "it is being drained to be marked gone, which cannot be undone",
}


async def precheck(transport: Transport, text: str) -> list[Target]:
    names = hostlist.expand(text, MOST_AGENTS)
    if not names:
        raise BadInput("Name the agents to reactivate, like agent07 or agent[01-04].")
    roster = await read_roster(transport)
    targets = [_target(name, roster.named(name)) for name in names]
    return list({target.handle or target.name: target for target in targets}.values())


def _target(name: str, members: list[Member]) -> Target:
    if not members:
        raise BadInput(f'Mesos lists no agent named "{name}"; see /drain-report for those that are out.')
    out = [member for member in members if member.state] or members
    member, agent = out[0], out[0].agent
    state = member.state.word if member.state else "active"
    if len(out) > 1 and member.state:
        ids = ", ".join(other.agent.id for other in out if other.agent)
        return Target(name=name, state=state, refusal=f"it names several agents; give one of their ids ({ids})")
    name = name if agent and len(members) == 1 and name == agent.id else member.name
    if not (agent and member.state and member.state.can_reactivate):
        return Target(name=name, state=state, refusal=_REFUSALS.get(member.state, f"it is {state}, not deactivated"))
    # Mesos keeps no reason. With the id in its place, an approval does not pass to a new agent on the same host.
    return Target(name=name, state=state, reason=f"agent {agent.id} is {state}", handle=agent.id)


def describe(target: Target, note: str) -> str:
    if not target.handle:
        return f"REACTIVATE_AGENT {target.name}"
    method, path, body = request_of(REACTIVATE_AGENT(agent_id=target.handle))
    return f"{method} {path} {shlex.quote(body)}"


async def send(transport: Transport, target: Target, note: str) -> Output:
    [output] = await transport.run([REACTIVATE_AGENT(agent_id=target.handle)])
    return output


async def verify(transport: Transport, targets: list[Target]) -> dict[str, Verified]:
    roster = await read_roster(transport)
    return {target.name: _verified(roster.named(target.handle or target.name)) for target in targets}


def _verified(members: list[Member]) -> Verified:
    if not members:  # a master that has just taken over lists few
        return Verified(Result.PENDING, "no longer listed by the master")
    match members[0].state:
        case None:
            return Verified(Result.DONE, "active")
        case State.SCHEDULED:
            return Verified(Result.DONE, "active, but still scheduled for maintenance")
        case State.DISCONNECTED:
            return Verified(Result.PENDING, "reactivated, but disconnected")
        case state:
            return Verified(Result.PENDING, f"still {state.word}")


REACTIVATE = Action(
    id="reactivate",
    title="Reactivate",
    question="Why can it take tasks again?",
    precheck=precheck,
    describe=describe,
    send=send,
    verify=verify,
    settle_seconds=30,
    returns_to_service=True,
)
