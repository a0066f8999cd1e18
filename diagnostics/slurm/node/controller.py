"""Faults of slurmctld and slurmdbd, and of the login host that looks like one of them."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace

from diagnostics.findings import Confidence, Evidence, Finding, Resume, Severity
from diagnostics.slurm.node import probes
from diagnostics.slurm.node.configuration import check_copy
from diagnostics.slurm.node.gather import basic_calls, look_closer, visit
from diagnostics.slurm.node.host import Control, Host
from diagnostics.slurm.node.logs import deepest, quote
from diagnostics.slurm.node.munge import check_munge
from diagnostics.slurm.node.network import check_way_out
from diagnostics.slurm.node.observation import Observation
from diagnostics.slurm.node.slurmctld import check_controller, why_silent
from diagnostics.slurm.node.verdict import deepest_first
from diagnostics.transport.commands import Output, Transport

_NO_SLURMDBD = re.compile(r"persistent connection|talking to the database|Connection refused|^no answer in|DB conn")
_PEERS = 3


async def why_no_answer(
    transport: Transport, control: Control, login: Host, answer: Output, asked: Sequence[str]
) -> tuple[list[Finding], list[Host]]:
    """The login host is not served. Whether other hosts are tells whose fault that is."""
    defined = list(control.conf.nodes) if control.conf else []
    affected = [name for name in asked if control.conf and name in control.conf.nodes]
    others = [name for name in defined[:: max(1, len(defined) // _PEERS)] if name not in (login.name, control.name)]
    calls = [probes.ROUTE(), probes.IDENTITY(), probes.ENCODE(), probes.CONFIG_FILES(known="0")]
    controller, *peers = await asyncio.gather(
        _examine_controller(transport, control),
        *(visit(transport, Host(name), name, calls) for name in others[:_PEERS]),
    )
    served = next((peer for peer in peers if peer.is_heard), None)
    evidence: tuple[Evidence, ...] = (Evidence(f"{answer.source} on {login.name}", answer.why),)
    if login.name != control.name and (served or controller.is_heard):
        if served and not controller.outputs:
            control = replace(control, name=served.name, host=served, via=served.name)
        nobody_served = not served and sum(bool(peer.route) for peer in peers) > 1
        control = replace(control, is_odd_one_out=nobody_served)
        host = await visit(transport, Host(login.name), None, [*basic_calls(control), probes.ROUTE()])
        host = await look_closer(transport, host, None, control)
        evidence += (Evidence(f"{answer.source} on {(served or controller).name}", "answered"),)
        observations = [*check_munge(host, control), *check_way_out(host, control)]
        observations += check_copy(host, control, silent=True)
        fallback = Observation("controller.unreachable", "only-here", confidence=Confidence.LIKELY)
    else:
        host = controller
        evidence += tuple(
            Evidence(f"{answer.source} on {peer.name}", "answered" if peer.is_heard else "no answer")
            for peer in peers
            if peer.route
        )
        observations = list(check_controller(controller, control))
        fallback = why_silent(controller, control, alone=not any(peer.route for peer in peers))
    if parse_error := deepest(answer.stderr, answer.source, ("config.invalid",)):
        observations.append(Observation(parse_error.cause, "clients"))
    found = deepest_first(observations)
    if not found or (host is controller and controller.runs("slurmctld") is False):
        found.append(fallback)
    findings = [replace(seen, evidence=seen.evidence + evidence).finding([host.name]) for seen in found]
    subjects = tuple(dict.fromkeys([host.name, *affected]))
    told = [replace(each, subjects=subjects, severity=Severity.CRITICAL, resume=Resume.UNKNOWN) for each in findings]
    return told, [host]


async def check_accounting(transport: Transport, control: Control, events: Output) -> list[Finding]:
    """`events` is what slurmdbd was asked."""
    name = control.setting("AccountingStorageHost")
    if events.ok or not _NO_SLURMDBD.search(events.stderr) or not name:
        return []
    name = control.name if name == "localhost" else name
    via = control.via if name == control.host.name else name
    host = await visit(transport, Host(name), via, [probes.UNITS(), probes.PROCESSES(), probes.LOG(unit="slurmdbd")])
    evidence: tuple[Evidence, ...] = (quote(events.source, events.stderr.splitlines()[:2]),)
    if host.runs("slurmdbd") is False:
        evidence += host.last_run("slurmdbd").matching("error|fatal").evidence()
        seen = Observation("accounting.unreachable", "stopped", {"accounting": name}, evidence)
    elif events.status is None:
        return []  # a slow query is no outage
    else:
        wording = "mute" if host.runs("slurmdbd") else "unseen"
        seen = Observation(
            "accounting.unreachable", wording, {"accounting": name}, evidence, confidence=Confidence.LIKELY
        )
    return [seen.finding([name])]


async def _examine_controller(transport: Transport, control: Control) -> Host:
    if control.host.name != control.name:
        return Host(control.name, barrier=control.barrier)
    calls = [probes.UNITS(), probes.PROCESSES(), probes.DISKS(keys="StateSaveLocation"), probes.LOG(unit="slurmctld")]
    calls += [probes.ROUTE()] if control.via else []
    calls += (
        [probes.MUNGE_FILES(), probes.LOG(unit="munge")] if control.host.made and control.host.made.no_daemon else []
    )
    return await visit(transport, control.host, control.via, calls)
